apiVersion: argoproj.io/v1alpha1
kind: Application
# The pull model names the cluster in an annotation. The push model names its destination, or gives
# the URL of its API server.
cluster: >
  self.metadata.?annotations[?'apps.open-cluster-management.io/ocm-managed-cluster']
  .or(self.?spec.?destination.?name.optMap(name, name == 'in-cluster' ? '' : name))
  .or(self.?spec.?destination.?server.optMap(url, url.contains('//kubernetes.default.svc') ? '' : url))
  .orValue('')
status: >
  self.?status.?sync.?status.orValue('') == 'OutOfSync'
  && self.?status.?health.?status.orValue('Healthy') == 'Healthy'
  ? 'OutOfSync' : self.status.health.status
healthy: "{'Healthy': true, 'Degraded': false, 'Missing': false}[self.status.health.status]"
message: self.status.health.message
fields:
  application: self.metadata.name
  sync: self.status.sync.status
  health: self.status.health.status
  operation: self.status.operationState.phase
  revision: self.status.sync.revision
  destination: self.spec.destination.?name.orValue(self.spec.destination.?server.orValue(null))
deleted: ApplicationRemoved
transitions:
  - reason: ApplicationOutOfSync
    when: self.status.sync.status == 'OutOfSync'
    warning: true
  - reason: ApplicationSyncFailed
    when: self.status.operationState.phase in ['Failed', 'Error']
    key: self.status.operationState.startedAt
    message: self.status.operationState.message
    time: self.status.operationState.finishedAt
    warning: true
  - reason: ApplicationSynced
    when: self.status.sync.status == 'Synced'
  - reason: ApplicationProgressing
    when: self.status.health.status == 'Progressing'
    time: self.status.health.lastTransitionTime
  - reason: ApplicationSuspended
    when: self.status.health.status == 'Suspended'
    time: self.status.health.lastTransitionTime
  - reason: ApplicationHealthy
    when: self.status.health.status == 'Healthy'
    time: self.status.health.lastTransitionTime
  - reason: ApplicationDegraded
    when: self.status.health.status == 'Degraded'
    message: self.status.health.message
    time: self.status.health.lastTransitionTime
    warning: true
  - reason: ApplicationMissing
    when: self.status.health.status == 'Missing'
    time: self.status.health.lastTransitionTime
    warning: true
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
healthy: "{'Healthy': true, 'Degraded': false}[self.status.phase]"
message: self.status.message
fields:
  phase: self.status.phase
  revision: self.status.currentPodHash
  step: self.status.currentStepIndex
  aborted: self.status.abort
transitions:
  - reason: RolloutProgressing
    when: self.status.phase == 'Progressing'
    message: self.status.message
  - reason: RolloutPaused
    when: self.status.phase == 'Paused'
    key: self.status.currentStepIndex
    message: self.status.message
    time: self.status.pauseConditions[0].startTime
  - reason: RolloutDegraded
    when: self.status.phase == 'Degraded'
    message: self.status.message
    time: self.status.abortedAt
    warning: true
  - reason: RolloutHealthy
    when: self.status.phase == 'Healthy'
