- name: an alert ten minutes after the upgrade opens an incident
  rulebook: triage.yml
  events:
    - body: &upgraded {reason: Upgraded, leafHubName: hub-a, clusterName: edge-1, message: To 4.18.2, createdAt: "2026-03-01T12:00:00Z"}
    - alert: &alert
        status: firing
        startsAt: "2026-03-01T12:09:00Z"
        labels: &labels {alertname: EtcdNoLeader, severity: critical, hub: hub-a, cluster: edge-1}
  delays: [0, 600]
  fired:
    - {rule: An alert comes with an upgrade, events: {upgrade: 0, alert: 1}}

- name: an alert of another hub's cluster, a resolved one and a late one do not
  rulebook: triage.yml
  events:
    - body: *upgraded
    - alert: {<<: *alert, labels: {<<: *labels, hub: hub-b}}
    - alert: {<<: *alert, status: resolved}
    - alert: {<<: *alert, startsAt: "2026-03-01T12:40:00Z"}
  delays: [0, 600, 0, 1800]
  fired: []
