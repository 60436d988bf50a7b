- name: Set up a cluster through its hub
  hosts: localhost
  gather_facts: false
  vars:
    cluster: "{{ ansible_eda.event.body }}"
    hub: "{{ hubs[cluster.leafHubName] }}"
    cluster_url: >-
      {{ hub.url }}/apis/cluster.open-cluster-management.io/v1/managedclusters/{{ cluster.clusterName }}
    works_url: >-
      {{ hub.url }}/apis/work.open-cluster-management.io/v1/namespaces/{{ cluster.clusterName }}/manifestworks
    storage_by_cloud:
      Amazon: {provisioner: ebs.csi.aws.com, parameters: {type: gp3, encrypted: "true"}}
      Azure: {provisioner: disk.csi.azure.com, parameters: {skuName: Premium_LRS}}
      Google: {provisioner: pd.csi.storage.gke.io, parameters: {type: pd-balanced}}
      OpenStack: {provisioner: cinder.csi.openstack.org, parameters: {}}
      VSphere: {provisioner: csi.vsphere.vmware.com, parameters: {}}
    parts: "{{ ['security', 'network', 'agents'] + (['storage'] if cluster.cloud in storage_by_cloud else []) }}"
  module_defaults:
    ansible.builtin.uri:
      ca_path: "{{ hub.ca_file }}"
      follow_redirects: none
      headers:
        Authorization: Bearer {{ lookup('ansible.builtin.file', hub.token_file) }}
  tasks:
    - name: Check that the name is fit for a URL
      ansible.builtin.assert:
        that: cluster.clusterName is match('[a-z0-9][-a-z0-9.]*\\Z')
        quiet: true

    - name: Read the cluster
      ansible.builtin.uri:
        url: "{{ cluster_url }}"
        status_code: [200, 404]
      register: current

    - name: Stop if it has left, or another cluster has taken its name
      ansible.builtin.meta: end_play
      when: current.status == 404 or current.json.metadata.uid != cluster.object.uid

    - name: Have the hub deliver each part
      ansible.builtin.uri:
        url: "{{ works_url }}/day2-{{ item }}?fieldManager=fleetwire-day2&force=true"
        method: PATCH  # a server-side apply, so a second run changes nothing
        headers:
          Authorization: Bearer {{ lookup('ansible.builtin.file', hub.token_file) }}
          Content-Type: application/apply-patch+yaml
        body_format: json
        body:
          apiVersion: work.open-cluster-management.io/v1
          kind: ManifestWork
          metadata:
            name: day2-{{ item }}
          spec:
            workload:
              manifests: "{{ lookup('ansible.builtin.template', 'manifests/' ~ item ~ '.yml.j2') | from_yaml_all | list }}"
        status_code: [200, 201]
      loop: "{{ parts }}"

    - name: Label the cluster, for the Placements of the hub's security policies
      ansible.builtin.uri:
        url: "{{ cluster_url }}"
        method: PATCH
        headers:
          Authorization: Bearer {{ lookup('ansible.builtin.file', hub.token_file) }}
          Content-Type: application/merge-patch+json
        body_format: json
        body:
          metadata:
            uid: "{{ cluster.object.uid }}"
            labels:
              security-baseline: standard
