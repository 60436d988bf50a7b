# The demo's one rulebook that runs in earnest. It only prints, so nothing leaves the process.
- name: Approvals
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        topic_pattern: ^gh-status\..+
  rules:
    - name: Hand a new cluster over
      condition: event.body.reason == "ProvisionCompleted"
      action:
        debug:
          approval: required
          msg: The approved action has run, and {{ event.body.clusterName }} is handed over.

    - name: Ask for approval
      condition: event.body.reason == "ActionHeld"
      action:
        debug:
          msg:
            - >-
              The handover of {{ event.body.clusterName }} is held until you approve it,
              in another terminal:
            - "  {{ command }} actions approve {{ event.body.actionId }} --db {{ db }}"
