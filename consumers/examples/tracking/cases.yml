# `delays` are the seconds before each event, and `settle` those after the last.
- name: only the install that stalls raises an alert, and its end resolves it
  rulebook: tracking.yml
  events:
    - body: &started {reason: ProvisionStarted, leafHubName: hub-a, clusterName: edge-1, createdAt: "2026-03-01T12:00:00Z"}
    - body: {<<: *started, clusterName: edge-2}
    - body: &completed {reason: ProvisionCompleted, leafHubName: hub-a, clusterName: edge-1}
    - body: {<<: *completed, clusterName: edge-2}
  delays: [0, 0, 2400, 3600]
  settle: 7200
  fired:
    - {rule: Provisioning has ended, events: {m: 2}}
    - {rule: Provisioning is overdue, events: {started: 1}}
    - {rule: Provisioning has ended, events: {m: 3}}

- name: nothing fires before the deadline
  rulebook: tracking.yml
  events:
    - body: *started
  settle: 5340
  fired: []

- name: a cluster of the same name on another hub is another cluster
  rulebook: tracking.yml
  events:
    - body: *started
    - body: {<<: *completed, leafHubName: hub-b}
  settle: 5460
  fired:
    - {rule: Provisioning has ended, events: {m: 1}}
    - {rule: Provisioning is overdue, events: {started: 0}}

- name: a failed install is not overdue, but the next one can be
  rulebook: tracking.yml
  events:
    - body: *started
    - body: {<<: *completed, reason: ProvisionFailed}
    - body: {<<: *started, createdAt: "2026-03-01T12:20:00Z"}
  delays: [0, 600, 600]
  settle: 5460
  fired:
    - {rule: Provisioning has ended, events: {m: 1}}
    - {rule: Provisioning is overdue, events: {started: 2}}
