# Sets up each cluster that joins the fleet, and keeps its CMDB record until it is retired.
# It needs `fleetwire serve`, and each hub's agent needs
# --allow-tasks 'ManifestWork:*:apply' --allow-tasks 'ManagedCluster:*:patch'
- name: Day 2
  hosts: localhost
  sources:
    - ansible.eda.kafka:
        host: localhost
        port: 9092
        topic: fleetwire-fleet
  execution_strategy: parallel
  match_multiple_rules: true
  rules:
    - name: A cluster is added
      condition: event.body.reason == "ClusterAdded"
      actions:
        - hub_task:
            task: apply
            requires: "{{ event.body.object }}"  # not for a later cluster of the same name
            manifests:
              - apiVersion: work.open-cluster-management.io/v1
                kind: ManifestWork
                metadata: {name: day2-security, namespace: "{{ event.body.clusterName }}"}
                spec:
                  workload:
                    manifests:
                      - apiVersion: v1
                        kind: Namespace
                        metadata:
                          name: workloads
                          labels:
                            pod-security.kubernetes.io/enforce: restricted
              - apiVersion: work.open-cluster-management.io/v1
                kind: ManifestWork
                metadata: {name: day2-network, namespace: "{{ event.body.clusterName }}"}
                spec:
                  workload:
                    manifests:
                      - apiVersion: networking.k8s.io/v1
                        kind: NetworkPolicy
                        metadata:
                          name: only-from-this-namespace-and-ingress
                          namespace: workloads
                        spec:
                          podSelector: {}
                          policyTypes: [Ingress]
                          ingress:
                            - from:
                                - podSelector: {}
                                - namespaceSelector:
                                    matchLabels:
                                      policy-group.network.openshift.io/ingress: ""
              - apiVersion: work.open-cluster-management.io/v1
                kind: ManifestWork
                metadata: {name: day2-agents, namespace: "{{ event.body.clusterName }}"}
                spec:
                  workload:
                    manifests:
                      - apiVersion: v1
                        kind: Namespace
                        metadata:
                          name: fleet-agents
                          labels:
                            pod-security.kubernetes.io/enforce: privileged
                      # The agents read the node's files. This role exists only on OpenShift.
                      - apiVersion: rbac.authorization.k8s.io/v1
                        kind: RoleBinding
                        metadata:
                          name: agents
                          namespace: fleet-agents
                        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
                        subjects:
                          - {kind: ServiceAccount, name: default, namespace: fleet-agents}
                      - apiVersion: apps/v1
                        kind: DaemonSet
                        metadata:
                          name: monitoring
                          namespace: fleet-agents
                        spec:
                          selector:
                            matchLabels: {app: monitoring}
                          template:
                            metadata:
                              labels: {app: monitoring}
                            spec:
                              tolerations: [{operator: Exists}]
                              containers:
                                - name: node-exporter
                                  image: prom/node-exporter:v1.8.2
                                  args: [--path.rootfs=/host]
                                  ports: [{name: metrics, containerPort: 9100}]
                                  volumeMounts: [{name: root, mountPath: /host, readOnly: true}]
                              volumes: [{name: root, hostPath: {path: /}}]
                      - apiVersion: apps/v1
                        kind: DaemonSet
                        metadata:
                          name: logging
                          namespace: fleet-agents
                        spec:
                          selector:
                            matchLabels: {app: logging}
                          template:
                            metadata:
                              labels: {app: logging}
                            spec:
                              tolerations: [{operator: Exists}]
                              containers:
                                - name: fluent-bit
                                  image: fluent/fluent-bit:3.2
                                  command: [/fluent-bit/bin/fluent-bit]
                                  args:
                                    - --input=tail
                                    - --prop=path=/var/log/containers/*.log
                                    - --prop=multiline.parser=cri
                                    - --tag={{ event.body.leafHubName }}.{{ event.body.clusterName }}
                                    - --output=forward
                                    - --match=*
                                    - --prop=host={{ log_collector }}
                                    - --prop=tls=on
                                  securityContext:
                                    runAsUser: 0
                                    seLinuxOptions: {type: spc_t}
                                    capabilities: {drop: [ALL]}
                                  volumeMounts: [{name: logs, mountPath: /var/log, readOnly: true}]
                              volumes: [{name: logs, hostPath: {path: /var/log}}]
        # For the Placements of the hub's security policies.
        - hub_task:
            task: patch
            expires: 7d
            patch:
              metadata:
                labels: {security-baseline: standard}
        - servicenow_cmdb: &record
            url: "{{ servicenow_url }}"
            username: "{{ servicenow_username }}"
            password: "{{ servicenow_password }}"
            data_source: "{{ cmdb_data_source }}"
            # The id that the cluster was added under, which it keeps on any hub.
            key: "{{ event.body.addedAs | default(event.body.clusterId, true) }}"
            values:
              name: "{{ event.body.clusterName }}"
              k8s_uid: "{{ event.body.clusterId }}"
              install_status: "1"  # Installed
              operational_status: "1"  # Operational
              short_description: >-
                Managed by {{ event.body.leafHubName }}; cloud {{ event.body.cloud or 'unknown' }},
                region {{ event.body.region or 'unknown' }},
                version {{ event.body.version or 'unknown' }}

    - name: Its cloud has a storage class
      condition: >-
        event.body.reason == "ClusterAdded"
        and event.body.cloud in ["Amazon", "Azure", "Google", "OpenStack", "VSphere"]
      action:
        hub_task:
          task: apply
          requires: "{{ event.body.object }}"
          manifests:
            - apiVersion: work.open-cluster-management.io/v1
              kind: ManifestWork
              metadata: {name: day2-storage, namespace: "{{ event.body.clusterName }}"}
              spec:
                workload:
                  manifests:
                    - apiVersion: storage.k8s.io/v1
                      kind: StorageClass
                      metadata:
                        name: fleet-standard
                      provisioner: "{{ storage_by_cloud[event.body.cloud].provisioner }}"
                      parameters: "{{ storage_by_cloud[event.body.cloud].parameters }}"
                      volumeBindingMode: WaitForFirstConsumer
                      allowVolumeExpansion: true

    - name: A cluster has moved
      condition: event.body.reason == "ClusterMoved"
      action:
        servicenow_cmdb: *record

    - name: A cluster is retired
      condition: event.body.reason == "ClusterRetired"
      action:
        servicenow_cmdb:
          <<: *record
          values:
            name: "{{ event.body.clusterName }}"
            k8s_uid: "{{ event.body.clusterId }}"
            install_status: "7"  # Retired
            operational_status: "6"  # Retired
