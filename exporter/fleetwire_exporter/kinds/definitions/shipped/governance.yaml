apiVersion: policy.open-cluster-management.io/v1beta1
kind: PolicySet
status: self.status.compliant
healthy: "{'Compliant': true, 'NonCompliant': false}[self.status.compliant]"
message: self.status.statusMessage
fields:
  compliant: self.status.compliant
  policies: self.spec.policies
# The verdict is absent while any member is silent, as whenever a cluster is added.
ignoreWhile: self.?status.?compliant.orValue('') == ''
transitions:
  - reason: PolicySetCompliant
    when: self.status.compliant == 'Compliant'
    message: self.status.statusMessage
  - reason: PolicySetNonCompliant
    when: self.status.compliant == 'NonCompliant'
    message: self.status.statusMessage
    warning: true
  - reason: PolicySetPending
    when: self.status.compliant == 'Pending'
    message: self.status.statusMessage
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
cluster: self.metadata.namespace
status: >
  conditions.?Available.?status.orValue('') == 'False' ? 'Unavailable'
  : conditions.Available.status != 'True' ? 'Unknown'
  : conditions.?Degraded.?status.orValue('') == 'True' ? 'Degraded' : 'Available'
healthy: >
  {'True': conditions.?Degraded.?status.orValue('') != 'True', 'False': false}
  [conditions.Available.status]
message: >
  conditions.Available.status != 'True' ? conditions.Available.message
  : conditions.Degraded.status == 'True' ? conditions.Degraded.message : ''
fields:
  available: "{'True': true, 'False': false}[conditions.Available.status]"
  degraded: "{'True': true, 'False': false}[conditions.Degraded.status]"
# The hub sets every add-on of a silent cluster to Unknown. The cluster's own event tells of that.
ignoreWhile: conditions.Available.status == 'Unknown'
transitions:
  - reason: AddOnAvailable
    when: conditions.Available.status == 'True' && conditions.?Degraded.?status.orValue('') != 'True'
    time: conditions.Available.lastTransitionTime
  - reason: AddOnUnavailable
    when: conditions.Available.status == 'False'
    message: conditions.Available.message
    time: conditions.Available.lastTransitionTime
    warning: true
  - reason: AddOnDegraded
    when: conditions.Degraded.status == 'True'
    message: conditions.Degraded.message
    time: conditions.Degraded.lastTransitionTime
    warning: true
