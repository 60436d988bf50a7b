# One incident for each policy that a cluster violates, resolved when the violation ends.
# A policy that breaks on many clusters at once is one incident, which needs `fleetwire serve`.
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
            <<: &servicenow
              url: "{{ servicenow_url }}"
              username: "{{ servicenow_username }}"
              password: "{{ servicenow_password }}"
            key: >-
              policy/{{ event.body.leafHubName }}/{{ event.body.clusterName
              }}/{{ event.body.policyNamespace }}/{{ event.body.policyName }}
          # After a storm, only the clusters that are still in violation get their own incident.
          storm_wait: 45 seconds
          blast_radius: {clusters: 25, within: 10 minutes}  # in case no storm is told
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

# A ruleset of its own, since only the global hub's word makes a storm.
- name: Storm tickets
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic: fleetwire-alerts
  rules:
    - name: A storm has begun
      condition: event.body.reason in ["PolicyStorm", "ClustersUnavailable"]
      action:
        servicenow_incident:
          <<: &storm
            <<: *servicenow
            key: storm/{{ event.body.alertId }}
          short_description: "{{ event.body.message }}"
          impact: 1
          urgency: "{{ {'medium': 2, 'low': 3}.get(event.body.details.severity | default('') | lower, 1) }}"
          description: |
            {{ event.body.message }}
            Since: {{ event.body.since }}
            Clusters so far: {{ event.body.details.count }}
            Among them: {{ event.body.details.clusters[:20] | map(attribute='name') | join(', ') }}
            All of them: fleetwire get alerts --name {{ event.body.alert }} --status open -o yaml

    - name: The storm is over
      condition: >-
        event.body.reason == "AlertResolved"
        and event.body.alert in ["PolicyStorm", "ClustersUnavailable"]
      action:
        servicenow_incident:
          <<: *storm
          state: resolve
          close_notes: "The storm is over since {{ event.body.createdAt }}."
