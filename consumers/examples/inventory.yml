# A new cluster is in no inventory, so the playbooks run here and call its hub's API.
all:
  hosts:
    localhost:
      ansible_connection: local
      ansible_pipelining: true
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
  vars:
    hubs:  # by the name given to `fleetwire export --hub`
      hub-a:
        url: https://api.hub-a.invalid:6443
        token_file: /etc/fleetwire/hub-a/token
        ca_file: /etc/fleetwire/hub-a/ca.crt
