# As day2.yml, through a playbook that has credentials for each hub.
- name: Day 2
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic: fleetwire-fleet
  execution_strategy: parallel
  rules:
    - name: A cluster is added
      condition: event.body.reason == "ClusterAdded"
      actions:
        - run_playbook:
            name: configure.yml
            retries: 3
            timeout: 10 minutes
            extra_vars:
              log_collector: "{{ log_collector }}"
        - servicenow_cmdb: &record
            url: "{{ servicenow_url }}"
            username: "{{ servicenow_username }}"
            password: "{{ servicenow_password }}"
            data_source: "{{ cmdb_data_source }}"
            # The id that the cluster was added under, which it keeps on any hub.
            key: "{{ event.body.addedAs | default(event.body.clusterId, true) }}"
            values:
              name: "{{ event.body.clusterName }}"
              k8s_uid: "{{ event.body.clusterId }}"
              install_status: "1"  # Installed
              operational_status: "1"  # Operational
              short_description: >-
                Managed by {{ event.body.leafHubName }}; cloud {{ event.body.cloud or 'unknown' }},
                region {{ event.body.region or 'unknown' }},
                version {{ event.body.version or 'unknown' }}

    - name: A cluster has moved
      condition: event.body.reason == "ClusterMoved"
      action:
        servicenow_cmdb: *record

    - name: A cluster is retired
      condition: event.body.reason == "ClusterRetired"
      action:
        servicenow_cmdb:
          <<: *record
          values:
            name: "{{ event.body.clusterName }}"
            k8s_uid: "{{ event.body.clusterId }}"
            install_status: "7"  # Retired
            operational_status: "6"  # Retired
