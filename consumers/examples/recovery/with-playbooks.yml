# As recovery.yml without the retry, through playbooks that have credentials for each hub.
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
        - run_playbook:
            name: diagnose.yml
            retries: 3
            timeout: 5 minutes
            post_events: true

    - name: The diagnostics are gathered
      condition: event.diagnosis is defined
      actions:
        - servicenow_incident:
            <<: *servicenow
            key: install/{{ event.hub }}/{{ event.cluster }}
            state: update
            work_notes: "{{ event.diagnosis }}"
        - run_playbook:
            name: clean-up.yml
            # A playbook has none by default: the runner cannot know that it destroys.
            blast_radius: "{{ {'clusters': 5, 'within': '1 hour'} if clean_up else 'none' }}"
            retries: 3
            timeout: 5 minutes
            extra_vars:
              clean_up: "{{ clean_up }}"

    - name: A later install has succeeded
      condition: event.body.reason == "ProvisionCompleted"
      action:
        servicenow_incident:
          <<: *servicenow
          key: install/{{ event.body.leafHubName }}/{{ event.body.clusterName }}
          state: resolve
          close_notes: The cluster was installed at {{ event.body.createdAt }}.
