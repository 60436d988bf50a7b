# Sets `deployment` to the ClusterDeployment that failed, or to nothing if that very one is gone.
- name: Check that the names are fit for a URL
  ansible.builtin.assert:
    that: "[failed.namespace, failed.name] | reject('match', '[a-z0-9][-a-z0-9.]*\\\\Z') | list == []"
    quiet: true

- name: Read the ClusterDeployment
  ansible.builtin.uri:
    url: "{{ hive_url }}/clusterdeployments/{{ failed.name }}"
    status_code: [200, 404]
  register: current

- name: Compare its uid with the event's
  ansible.builtin.set_fact:
    deployment: "{{ current.json if current.status == 200 and current.json.metadata.uid == failed.uid else none }}"
