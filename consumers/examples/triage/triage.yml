# Opens an incident when a cluster has a critical alert within half an hour of its upgrade.
- name: Alerts around an upgrade
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic_pattern: ^gh-status\..+
    - ansible.eda.alertmanager:
        host: "{{ listen_host }}"
        port: "{{ listen_port }}"
        token: "{{ listen_token }}"
        skip_original_data: true  # one event for each alert is enough
  rules:
    - name: An alert comes with an upgrade
      condition:
        all:
          - events.upgrade << event.body.reason == "Upgraded"
          - >-
            events.alert << event.alert.status == "firing"
            and event.alert.labels.severity == "critical"
            and event.alert.labels.hub == events.upgrade.body.leafHubName
            and event.alert.labels.cluster == events.upgrade.body.clusterName
        timeout: 30 minutes
      action:
        servicenow_incident:
          url: "{{ servicenow_url }}"
          username: "{{ servicenow_username }}"
          password: "{{ servicenow_password }}"
          key: >-
            upgrade/{{ events.upgrade.body.leafHubName }}/{{ events.upgrade.body.clusterName }}
          short_description: >-
            {{ events.alert.alert.labels.alertname }} on {{ events.upgrade.body.clusterName }}
            around its upgrade
          description: |
            Hub: {{ events.upgrade.body.leafHubName }}
            Upgraded at {{ events.upgrade.body.createdAt }}: {{ events.upgrade.body.message }}
            The alert began at {{ events.alert.alert.startsAt }}.
