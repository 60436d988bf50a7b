# Forwards every event of every hub to Splunk.
- name: Splunk forwarding
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic_pattern: ^gh-status\..+
  rules:
    - name: Forward the event
      condition: event.body.reason is defined
      action:
        splunk:
          url: "{{ splunk_url }}"
          token: "{{ splunk_token }}"
          index: "{{ splunk_index }}"
          fields:
            reason: "{{ event.body.reason }}"
