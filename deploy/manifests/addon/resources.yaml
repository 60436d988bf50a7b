# Written by `make manifests`.
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnTemplate
metadata:
  name: fleetwire-exporter
  labels:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
spec:
  addonName: fleetwire-exporter
  agentSpec:
    workload:
      manifests:
      - apiVersion: v1
        kind: Namespace
        metadata:
          annotations:
            addon.open-cluster-management.io/deletion-orphan: ''
          name: fleetwire-exporter
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter:fleetwire-exporter
        rules:
        - apiGroups:
          - ''
          resourceNames:
          - kube-system
          resources:
          - namespaces
          verbs:
          - get
        - apiGroups:
          - extensions.hive.openshift.io
          resources:
          - agentclusterinstalls
          verbs:
          - list
          - watch
        - apiGroups:
          - argoproj.io
          resources:
          - applications
          verbs:
          - list
          - watch
        - apiGroups:
          - cluster.x-k8s.io
          resources:
          - clusters
          verbs:
          - list
          - watch
        - apiGroups:
          - cluster.open-cluster-management.io
          resources:
          - clustercurators
          verbs:
          - list
          - watch
        - apiGroups:
          - hive.openshift.io
          resources:
          - clusterdeployments
          verbs:
          - list
          - watch
        - apiGroups:
          - ran.openshift.io
          resources:
          - clustergroupupgrades
          verbs:
          - list
          - watch
        - apiGroups:
          - siteconfig.open-cluster-management.io
          resources:
          - clusterinstances
          verbs:
          - list
          - watch
        - apiGroups:
          - hypershift.openshift.io
          resources:
          - hostedclusters
          verbs:
          - list
          - watch
        - apiGroups:
          - cluster.open-cluster-management.io
          resources:
          - managedclusters
          verbs:
          - list
          - watch
        - apiGroups:
          - addon.open-cluster-management.io
          resources:
          - managedclusteraddons
          verbs:
          - list
          - watch
        - apiGroups:
          - internal.open-cluster-management.io
          resources:
          - managedclusterinfos
          verbs:
          - list
          - watch
        - apiGroups:
          - apps.open-cluster-management.io
          resources:
          - multiclusterapplicationsetreports
          verbs:
          - list
          - watch
        - apiGroups:
          - cluster.open-cluster-management.io
          resources:
          - placementdecisions
          verbs:
          - list
          - watch
        - apiGroups:
          - policy.open-cluster-management.io
          resources:
          - policies
          verbs:
          - list
          - watch
        - apiGroups:
          - policy.open-cluster-management.io
          resources:
          - policysets
          verbs:
          - list
          - watch
        - apiGroups:
          - argoproj.io
          resources:
          - rollouts
          verbs:
          - list
          - watch
        - apiGroups:
          - apps.open-cluster-management.io
          resources:
          - subscriptions
          verbs:
          - list
          - watch
        - apiGroups:
          - apps.open-cluster-management.io
          resources:
          - subscriptionreports
          verbs:
          - list
          - watch
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter:fleetwire-exporter
        roleRef:
          apiGroup: rbac.authorization.k8s.io
          kind: ClusterRole
          name: fleetwire-exporter:fleetwire-exporter
        subjects:
        - kind: ServiceAccount
          name: fleetwire-exporter
          namespace: fleetwire-exporter
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter
          namespace: fleetwire-exporter
        rules:
        - apiGroups:
          - coordination.k8s.io
          resources:
          - leases
          verbs:
          - create
        - apiGroups:
          - coordination.k8s.io
          resourceNames:
          - fleetwire-{{CLUSTER_NAME}}
          resources:
          - leases
          verbs:
          - get
          - update
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter
          namespace: fleetwire-exporter
        roleRef:
          apiGroup: rbac.authorization.k8s.io
          kind: Role
          name: fleetwire-exporter
        subjects:
        - kind: ServiceAccount
          name: fleetwire-exporter
          namespace: fleetwire-exporter
      - apiVersion: v1
        data:
          kafka.properties: 'client.id=fleetwire

            sasl.mechanism=SCRAM-SHA-512

            sasl.password=${file:/etc/kafka/user/password}

            sasl.username=${env:KAFKA_USER}

            security.protocol=SASL_SSL

            ssl.ca.location=/etc/kafka/cluster-ca

            '
        kind: ConfigMap
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter
          namespace: fleetwire-exporter
      - apiVersion: v1
        kind: ServiceAccount
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter
          namespace: fleetwire-exporter
      - apiVersion: apps/v1
        kind: Deployment
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter
          namespace: fleetwire-exporter
        spec:
          replicas: 2
          selector:
            matchLabels:
              app.kubernetes.io/component: exporter
              app.kubernetes.io/instance: fleetwire-exporter
              app.kubernetes.io/name: fleetwire-exporter
          strategy:
            type: RollingUpdate
          template:
            metadata:
              annotations:
                checksum/settings: a47a88936d4b1f88e6e5cf17098df87b5de58dd3aa84c7ba5e39d2651964cd94
              labels:
                app.kubernetes.io/component: exporter
                app.kubernetes.io/instance: fleetwire-exporter
                app.kubernetes.io/name: fleetwire-exporter
            spec:
              containers:
              - args:
                - export
                - --hub={{CLUSTER_NAME}}
                - --kafka-config=/etc/fleetwire/kafka.properties
                - --events-prefix=gh-status.
                - --state-prefix=fleetwire-state.
                - --partitions=3
                - --leader-elect
                - --kind=AgentClusterInstall.extensions.hive.openshift.io
                - --kind=Application.argoproj.io
                - --kind=Cluster.cluster.x-k8s.io
                - --kind=ClusterCurator.cluster.open-cluster-management.io
                - --kind=ClusterDeployment.hive.openshift.io
                - --kind=ClusterGroupUpgrade.ran.openshift.io
                - --kind=ClusterInstance.siteconfig.open-cluster-management.io
                - --kind=HostedCluster.hypershift.openshift.io
                - --kind=ManagedCluster.cluster.open-cluster-management.io
                - --kind=ManagedClusterAddOn.addon.open-cluster-management.io
                - --kind=ManagedClusterInfo.internal.open-cluster-management.io
                - --kind=MulticlusterApplicationSetReport.apps.open-cluster-management.io
                - --kind=PlacementDecision.cluster.open-cluster-management.io
                - --kind=Policy.policy.open-cluster-management.io
                - --kind=PolicySet.policy.open-cluster-management.io
                - --kind=Rollout.argoproj.io
                - --kind=Subscription.apps.open-cluster-management.io
                - --kind=SubscriptionReport.apps.open-cluster-management.io
                - --listen=0.0.0.0:8080
                env:
                - name: KAFKA_USER
                  value: fleetwire-exporter-{{CLUSTER_NAME}}
                - name: FLEETWIRE_KAFKA
                  value: kafka:9093
                image: fleetwire-exporter:0.1.0
                imagePullPolicy: IfNotPresent
                livenessProbe:
                  failureThreshold: 6
                  httpGet:
                    path: /healthz
                    port: http
                  timeoutSeconds: 5
                name: fleetwire
                ports:
                - containerPort: 8080
                  name: http
                readinessProbe:
                  httpGet:
                    path: /readyz
                    port: http
                  periodSeconds: 5
                  timeoutSeconds: 5
                resources:
                  limits:
                    memory: 1Gi
                  requests:
                    cpu: 50m
                    memory: 128Mi
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities:
                    drop:
                    - ALL
                  readOnlyRootFilesystem: true
                startupProbe:
                  failureThreshold: 60
                  httpGet:
                    path: /healthz
                    port: http
                  periodSeconds: 2
                terminationMessagePolicy: FallbackToLogsOnError
                volumeMounts:
                - mountPath: /tmp
                  name: tmp
                - mountPath: /etc/fleetwire
                  name: settings
                  readOnly: true
                - mountPath: /etc/kafka/cluster-ca
                  name: kafka-cluster-ca
                  readOnly: true
                - mountPath: /etc/kafka/user
                  name: kafka-user
                  readOnly: true
              enableServiceLinks: false
              securityContext:
                runAsNonRoot: true
                seccompProfile:
                  type: RuntimeDefault
              serviceAccountName: fleetwire-exporter
              terminationGracePeriodSeconds: 40
              topologySpreadConstraints:
              - labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: exporter
                    app.kubernetes.io/instance: fleetwire-exporter
                    app.kubernetes.io/name: fleetwire-exporter
                maxSkew: 1
                topologyKey: kubernetes.io/hostname
                whenUnsatisfiable: ScheduleAnyway
              volumes:
              - emptyDir: {}
                name: tmp
              - configMap:
                  name: fleetwire-exporter
                name: settings
              - name: kafka-cluster-ca
                secret:
                  secretName: kafka-ca
              - name: kafka-user
                secret:
                  secretName: fleetwire-exporter-{{CLUSTER_NAME}}
      - apiVersion: v1
        kind: Service
        metadata:
          labels:
            app.kubernetes.io/component: exporter
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter
          namespace: fleetwire-exporter
        spec:
          ports:
          - name: http
            port: 8080
            targetPort: http
          selector:
            app.kubernetes.io/component: exporter
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
      - apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata:
          labels:
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/version: 0.1.0
          name: fleetwire-exporter
          namespace: fleetwire-exporter
        spec:
          maxUnavailable: 1
          selector:
            matchLabels:
              app.kubernetes.io/component: exporter
              app.kubernetes.io/instance: fleetwire-exporter
              app.kubernetes.io/name: fleetwire-exporter
          unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ClusterManagementAddOn
metadata:
  name: fleetwire-exporter
  labels:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
  annotations:
    addon.open-cluster-management.io/lifecycle: addon-manager
spec:
  addOnMeta:
    displayName: Fleetwire exporter
    description: Publishes this hub's transitions
  supportedConfigs:
  - group: addon.open-cluster-management.io
    resource: addontemplates
    defaultConfig:
      name: fleetwire-exporter
  - group: addon.open-cluster-management.io
    resource: addondeploymentconfigs
  installStrategy:
    type: Placements
    placements:
    - name: fleetwire-hubs
      namespace: fleetwire
