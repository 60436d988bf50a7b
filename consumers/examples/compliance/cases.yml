- name: a violation ends when the cluster complies, or the policy is removed
  rulebook: compliance.yml
  events:
    - body: &sync
        reason: PolicyStatusSync
        leafHubName: hub-a
        clusterName: edge-1
        policyNamespace: policies
        policyName: etcd-encryption
        severity: high
        standards: [NIST SP 800-53]
        message: etcd is not encrypted
        createdAt: "2026-03-01T12:00:00Z"
        compliance: NonCompliant
        transition: NonCompliant
    - body: {<<: *sync, compliance: Compliant, transition: Compliant}
    - body: {<<: *sync, severity: null}
    - body: {<<: *sync, transition: Removed}
  fired:
    - {rule: A policy is violated, events: {m: 0}, heldFor: storm}
    - {rule: The violation has ended, events: {m: 1}}
    - {rule: A policy is violated, events: {m: 2}}
    - {rule: The violation has ended, events: {m: 3}}

- name: a new message under the same verdict, or a pending verdict, changes nothing
  rulebook: compliance.yml
  events:
    - body: {reason: PolicyStatusSync, compliance: NonCompliant}
    - body: {<<: *sync, compliance: Pending, transition: Pending}
  fired: []

- name: a storm is one incident
  rulebook: compliance.yml
  events:
    - body: &storm
        reason: PolicyStorm
        alert: PolicyStorm
        alertId: 0b5c1e52-6a0e-5d0b-8f43-2f6d1c9a7e10
        status: open
        leafHubName: hub-a
        policyNamespace: policies
        policyName: etcd-encryption
        message: The policy policies/etcd-encryption turned NonCompliant on 120 clusters
        since: "2026-03-01T12:00:00Z"
        createdAt: "2026-03-01T12:00:05Z"
        details: {count: 120, severity: high, clusters: [{hub: hub-a, name: edge-1}]}
    - body: {<<: *storm, reason: AlertResolved, status: resolved}
  fired:
    - {rule: A storm has begun, heldFor: null}
    - {rule: The storm is over}
