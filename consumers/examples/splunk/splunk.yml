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
          ignore_silences: true  # an archive pages nobody, and must have no gaps
          fields:
            reason: "{{ event.body.reason }}"
