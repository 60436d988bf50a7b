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
    - {rule: A policy is violated, events: {m: 0}}
    - {rule: The violation has ended, events: {m: 1}}
    - {rule: A policy is violated, events: {m: 2}}
    - {rule: The violation has ended, events: {m: 3}}

- name: a new message under the same verdict, or a pending verdict, changes nothing
  rulebook: compliance.yml
  events:
    - body: {reason: PolicyStatusSync, compliance: NonCompliant}
    - body: {<<: *sync, compliance: Pending, transition: Pending}
  fired: []
