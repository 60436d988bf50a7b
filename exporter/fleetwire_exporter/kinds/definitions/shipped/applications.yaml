# In both reports the status and the health are those of the worst member.
apiVersion: apps.open-cluster-management.io/v1alpha1
kind: MulticlusterApplicationSetReport
fields:
  application: self.metadata.name
  clusters: size(self.statuses.clusterConditions)
members:
  each: self.statuses.clusterConditions
  cluster: item.cluster
  status: >
    item.?syncStatus.orValue('') == 'OutOfSync' && item.?healthStatus.orValue('Healthy') == 'Healthy'
    ? 'OutOfSync' : item.healthStatus
  healthy: "{'Healthy': true, 'Degraded': false, 'Missing': false}[item.healthStatus]"
  fields:
    sync: item.syncStatus
    health: item.healthStatus
    revision: item.syncRevision
  removed: ApplicationRemoved
  transitions:
    - reason: ApplicationOutOfSync
      when: item.syncStatus == 'OutOfSync'
      warning: true
    - reason: ApplicationSyncFailed
      when: item.operationStatePhase in ['Failed', 'Error']
      key: item.operationStateStartedAt
      message: item.conditions[0].message
      warning: true
    - reason: ApplicationSynced
      when: item.syncStatus == 'Synced'
    - reason: ApplicationProgressing
      when: item.healthStatus == 'Progressing'
    - reason: ApplicationSuspended
      when: item.healthStatus == 'Suspended'
    - reason: ApplicationHealthy
      when: item.healthStatus == 'Healthy'
    - reason: ApplicationDegraded
      when: item.healthStatus == 'Degraded'
      message: item.conditions[0].message
      warning: true
    - reason: ApplicationMissing
      when: item.healthStatus == 'Missing'
      warning: true
---
apiVersion: apps.open-cluster-management.io/v1alpha1
kind: SubscriptionReport
# A cluster's report has the same results by application, so only an application's gives members.
cluster: "self.reportType == 'Cluster' ? self.metadata.namespace : ''"
fields:
  application: "self.reportType == 'Cluster' ? dyn(null) : self.metadata.name"
  reportType: self.reportType
members:
  each: "self.reportType == 'Cluster' ? [] : self.results"
  cluster: item.source
  status: >
    {'deployed': 'Deployed', 'failed': 'Failed', 'propagationFailed': 'PropagationFailed'}
    [item.result]
  healthy: item.result == 'deployed'
  removed: SubscriptionRemoved
  transitions:
    - reason: SubscriptionDeployed
      when: item.result == 'deployed'
    - reason: SubscriptionFailed
      when: item.result == 'failed'
      warning: true
    - reason: SubscriptionPropagationFailed
      when: item.result == 'propagationFailed'
      warning: true
---
apiVersion: apps.open-cluster-management.io/v1
kind: Subscription
# Propagated is not deployed, so it says nothing of health.
healthy: "{'Subscribed': true, 'Failed': false, 'PropagationFailed': false}[self.status.phase]"
message: self.status.?reason.orValue(self.status.?message.orValue(''))
fields:
  application: self.metadata.name
  phase: self.status.phase
  channel: self.spec.channel
transitions:
  - reason: SubscriptionPropagated
    when: self.status.phase == 'Propagated'
    time: self.status.lastUpdateTime
  - reason: SubscriptionPropagationFailed
    when: self.status.phase == 'PropagationFailed'
    message: self.status.reason
    time: self.status.lastUpdateTime
    warning: true
  - reason: SubscriptionDeployed
    when: self.status.phase == 'Subscribed'
    time: self.status.lastUpdateTime
  - reason: SubscriptionFailed
    when: self.status.phase == 'Failed'
    message: self.status.reason
    time: self.status.lastUpdateTime
    warning: true
