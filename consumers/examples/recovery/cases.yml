- name: an incident is opened, gets the diagnosis, and is resolved by a later install
  rulebook: recovery.yml
  events:
    - body: &failed
        reason: ProvisionFailed
        leafHubName: hub-a
        clusterName: edge-1
        cloud: Amazon
        region: eu-west-1
        message: The install of edge-1 failed, and will not be tried again
        createdAt: "2026-03-01T12:00:00Z"
        provision: {attempt: 2, failureReason: AWSEC2QuotaExceeded}
    # A case sends no task, so this stands for the hub's answer.
    - body:
        <<: *failed
        reason: TaskApplied
        current: {origin: Recovery, reason: Diagnosed, output: "Attempt 3: failed"}
    - body: {<<: *failed, reason: ProvisionCompleted}
  fired:
    - {rule: An install has failed, events: {m: 0}}
    - {rule: The hub has answered, events: {m: 1}}
    - {rule: A later install has succeeded, events: {m: 2}}

- name: a diagnosis that a person asked for is left to that person
  rulebook: recovery.yml
  events:
    - body: {<<: *failed, reason: TaskApplied, current: {reason: Diagnosed}}
  fired: []

- name: nothing happens while Hive still retries
  rulebook: recovery.yml
  events:
    - body: {<<: *failed, reason: ProvisionAttemptFailed}
  fired: []
