# As day2.yml, through a playbook that has credentials for each hub.
- name: Day 2
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic_pattern: ^gh-status\..+
  execution_strategy: parallel
  rules:
    - name: A cluster is imported
      condition: event.body.reason == "Imported"
      actions:
        - run_playbook:
            name: configure.yml
            retries: 3
            timeout: 10 minutes
            extra_vars:
              log_collector: "{{ log_collector }}"
        - servicenow_cmdb:
            url: "{{ servicenow_url }}"
            username: "{{ servicenow_username }}"
            password: "{{ servicenow_password }}"
            data_source: "{{ cmdb_data_source }}"
            key: "{{ event.body.leafHubName }}/{{ event.body.clusterName }}"
            values:
              name: "{{ event.body.clusterName }}"
              k8s_uid: "{{ event.body.clusterId }}"
              short_description: >-
                Managed by {{ event.body.leafHubName }}; cloud {{ event.body.cloud or 'unknown' }},
                region {{ event.body.region or 'unknown' }},
                version {{ event.body.version or 'unknown' }}
