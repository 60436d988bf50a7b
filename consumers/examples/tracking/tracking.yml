# Alerts when an install has not ended after 90 minutes, and resolves the alert when it does.
- name: Provisioning tracking
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic_pattern: ^gh-status\..+
  match_multiple_rules: true  # the end of an install concerns both rules
  rules:
    - name: Provisioning is overdue
      condition:
        not_all:
          - events.started << event.body.reason == "ProvisionStarted"
          - >-
            event.body.reason in ["ProvisionCompleted", "ProvisionFailed", "DeprovisionStarted", "Detached"]
            and event.body.leafHubName == events.started.body.leafHubName
            and event.body.clusterName == events.started.body.clusterName
        timeout: 90 minutes
      action:
        alertmanager:
          url: "{{ alertmanager_url }}"
          labels:
            alertname: ProvisioningOverdue
            severity: warning
            hub: "{{ events.started.body.leafHubName }}"
            cluster: "{{ events.started.body.clusterName }}"
          annotations:
            summary: >-
              The install of {{ events.started.body.clusterName }} began at
              {{ events.started.body.createdAt }} and has not ended.

    - name: Provisioning has ended
      condition: >-
        event.body.reason in ["ProvisionCompleted", "ProvisionFailed", "DeprovisionStarted", "Detached"]
      action:
        alertmanager:
          url: "{{ alertmanager_url }}"
          state: resolved
          labels:  # the same labels, since they are the alert's identity
            alertname: ProvisioningOverdue
            severity: warning
            hub: "{{ event.body.leafHubName }}"
            cluster: "{{ event.body.clusterName }}"
