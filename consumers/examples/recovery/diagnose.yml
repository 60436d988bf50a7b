- name: Gather what Hive knows about a failed install
  hosts: localhost
  gather_facts: false
  vars:
    event: "{{ ansible_eda.event.body }}"
    failed: "{{ event.object }}"
    hub: "{{ hubs[event.leafHubName] }}"
    hive_url: "{{ hub.url }}/apis/hive.openshift.io/v1/namespaces/{{ failed.namespace }}"
  module_defaults:
    ansible.builtin.uri:
      ca_path: "{{ hub.ca_file }}"
      follow_redirects: none
      headers:
        Authorization: Bearer {{ lookup('ansible.builtin.file', hub.token_file) }}
  tasks:
    - name: Stop if the installer is not Hive
      ansible.builtin.meta: end_play
      when: failed.kind != 'ClusterDeployment'

    - name: Find the install
      ansible.builtin.import_tasks: read-deployment.yml

    - name: Stop if it is gone
      ansible.builtin.meta: end_play
      when: deployment is none

    - name: Read its attempts
      ansible.builtin.uri:
        url: "{{ hive_url }}/clusterprovisions?labelSelector=hive.openshift.io/cluster-deployment-name%3D{{ failed.name }}"
      register: provisions

    - name: Hand the diagnosis to the rulebook
      ansible.builtin.set_stats:
        data:
          hub: "{{ event.leafHubName }}"
          cluster: "{{ event.clusterName }}"
          object: "{{ failed }}"
          diagnosis: "{{ lookup('ansible.builtin.template', 'diagnosis.txt.j2') }}"
