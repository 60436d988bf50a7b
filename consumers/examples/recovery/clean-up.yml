- name: Delete a failed install, so that Hive removes what it left in the cloud
  hosts: localhost
  gather_facts: false
  vars:
    failed: "{{ ansible_eda.event.object }}"
    hub: "{{ hubs[ansible_eda.event.hub] }}"
    hive_url: "{{ hub.url }}/apis/hive.openshift.io/v1/namespaces/{{ failed.namespace }}"
  module_defaults:
    ansible.builtin.uri:
      ca_path: "{{ hub.ca_file }}"
      follow_redirects: none
      headers:
        Authorization: Bearer {{ lookup('ansible.builtin.file', hub.token_file) }}
  tasks:
    - name: Stop unless the clean-up is turned on
      ansible.builtin.meta: end_play
      when: not clean_up | bool

    - name: Find the install
      ansible.builtin.import_tasks: read-deployment.yml

    - name: Delete it, if it is still the same install and still stopped
      when:
        - deployment is not none
        - not deployment.spec.installed | default(false)
        - not deployment.spec.preserveOnDelete | default(false)  # its cloud resources would stay
        - deployment.spec.clusterInstallRef is not defined  # its hosts would be unbound
        - deployment.spec.clusterPoolRef is not defined  # its pool replaces it
        - >-
          deployment.status.conditions | default([]) | selectattr('type', '==', 'ProvisionStopped')
          | selectattr('status', '==', 'True') | list != []
      ansible.builtin.uri:
        url: "{{ hive_url }}/clusterdeployments/{{ failed.name }}"
        method: DELETE
        body_format: json
        body:
          apiVersion: v1
          kind: DeleteOptions
          preconditions:  # the API server refuses if it was replaced or changed since we read it
            uid: "{{ failed.uid }}"
            resourceVersion: "{{ deployment.metadata.resourceVersion }}"
        status_code: [200, 202, 404]
