- name: events of every type are forwarded
  rulebook: splunk.yml
  events:
    - body: {reason: Imported, clusterName: edge-1}
    - body: {reason: PolicyStatusSync, compliance: Compliant}
  fired:
    - {rule: Forward the event, events: {m: 0}}
    - {rule: Forward the event, events: {m: 1}}
