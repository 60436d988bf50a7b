# One incident for each policy that a cluster violates, resolved when the violation ends.
- name: Compliance tickets
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic_pattern: ^gh-status\..+
  rules:
    - name: A policy is violated
      condition: event.body.transition == "NonCompliant"
      action:
        servicenow_incident:
          <<: &incident
            url: "{{ servicenow_url }}"
            username: "{{ servicenow_username }}"
            password: "{{ servicenow_password }}"
            key: >-
              policy/{{ event.body.leafHubName }}/{{ event.body.clusterName
              }}/{{ event.body.policyNamespace }}/{{ event.body.policyName }}
          short_description: "{{ event.body.clusterName }} violates {{ event.body.policyName }}"
          urgency: "{{ {'critical': 1, 'high': 1, 'medium': 2}.get(event.body.severity | lower, 3) }}"
          description: |
            Hub: {{ event.body.leafHubName }}
            Cluster: {{ event.body.clusterName }}
            Policy: {{ event.body.policyNamespace }}/{{ event.body.policyName }}
            Standards: {{ event.body.standards | join(', ') }}
          work_notes: "{{ event.body.message }}"

    - name: The violation has ended
      condition: event.body.transition in ["Compliant", "Removed"]
      action:
        servicenow_incident:
          <<: *incident
          state: resolve
          close_notes: "The policy is {{ event.body.transition }} since {{ event.body.createdAt }}."
