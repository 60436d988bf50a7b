# ProvisionFailed comes only when the installer has given up, not while it still retries.
- name: Failed installs
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: "{{ kafka_host | default('localhost') }}"
        port: 9092
        topic_pattern: ^gh-status\..*
  rules:
    - name: Provisioning failed
      condition: event.body.reason == "ProvisionFailed"
      action:
        debug:
          msg: "{{ event.body.clusterName }} could not be installed: {{ event.body.message }}"
