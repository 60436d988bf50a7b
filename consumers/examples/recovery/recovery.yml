# When an installer gives up: one incident, with Hive's diagnostics, and then a retry or the
# clean-up. Each hub's agent needs
# --allow-tasks 'ClusterDeployment:*:diagnose,retry-provision,clean-up'
- name: Recovery
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic_pattern: ^gh-status\..+
  execution_strategy: parallel
  rules:
    - name: An install has failed
      condition: event.body.reason == "ProvisionFailed"
      actions:
        # The incident comes first, so that it exists even if the hub cannot be reached.
        - servicenow_incident:
            <<: &servicenow
              url: "{{ servicenow_url }}"
              username: "{{ servicenow_username }}"
              password: "{{ servicenow_password }}"
            key: install/{{ event.body.leafHubName }}/{{ event.body.clusterName }}
            short_description: The install of {{ event.body.clusterName }} failed
            urgency: 2
            description: |
              Hub: {{ event.body.leafHubName }}
              Cluster: {{ event.body.clusterName }}
              Cloud: {{ event.body.cloud or 'unknown' }}, region {{ event.body.region or 'unknown' }}
              Reason: {{ event.body.provision.failureReason or 'unknown' }}
              Attempts: {{ event.body.provision.attempt + 1 }}
            work_notes: "{{ event.body.createdAt }}: {{ event.body.message }}"
        - hub_task:
            task: diagnose

    # The hub answers with an event. Of the next three rules, the first that fits it fires.
    - name: It is diagnosed, and is to be retried
      condition: >-
        event.body.reason == "TaskApplied" and event.body.current.origin == "Recovery"
        and event.body.current.reason == "Diagnosed" and vars.retry_install == true
      actions:
        - &note
          servicenow_incident:
            <<: *servicenow
            key: install/{{ event.body.leafHubName }}/{{ event.body.clusterName }}
            state: update
            work_notes: "{{ event.body.current.output | default(event.body.message) }}"
        - hub_task:
            task: retry-provision
            patch: "{{ retry_changes }}"
            max_retries: "{{ max_retries }}"

    - name: It is not to be retried, but cleaned up
      condition: >-
        event.body.reason in ["TaskApplied", "TaskRefused"]
        and event.body.current.origin == "Recovery"
        and event.body.current.reason in ["Diagnosed", "TooManyRetries"] and vars.clean_up == true
      actions:
        - *note
        - hub_task:
            task: clean-up  # past 5 clusters an hour, it is held for `fleetwire actions approve`

    - name: The hub has answered
      condition: >-
        event.body.reason in ["TaskApplied", "TaskRefused", "TaskFailed"]
        and event.body.current.origin == "Recovery"
      action: *note

    - name: A later install has succeeded
      condition: event.body.reason == "ProvisionCompleted"
      action:
        servicenow_incident:
          <<: *servicenow
          key: install/{{ event.body.leafHubName }}/{{ event.body.clusterName }}
          state: resolve
          close_notes: The cluster was installed at {{ event.body.createdAt }}.
