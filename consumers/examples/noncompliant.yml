# `transition` is set only when the verdict changes, so a status sync repeats nothing.
- name: Policy violations
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: "{{ kafka_host | default('localhost') }}"
        port: 9092
        topic_pattern: ^gh-status\..*
  rules:
    - name: Policy became NonCompliant
      condition: event.body.transition == "NonCompliant"
      action:
        debug:
          msg: "{{ event.body.clusterName }} violates {{ event.body.policyName }}: {{ event.body.message }}"
