# fleetwire rules run imported.yml --kafka HOST:PORT
- name: Imported clusters
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: "{{ kafka_host | default('localhost') }}"
        port: 9092
        topic_pattern: ^gh-status\..*
  rules:
    - name: Cluster imported
      condition: event.body.reason == "Imported"
      action:
        debug:
          msg: "{{ event.body.clusterName }} joined {{ event.body.leafHubName }}"
