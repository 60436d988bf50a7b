# Written by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: fleetwire
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetwire-exporter
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetwire-exporter
      app.kubernetes.io/instance: fleetwire-exporter
      app.kubernetes.io/component: exporter
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetwire-exporter
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fleetwire-exporter
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
data:
  kafka.properties: 'client.id=fleetwire

    '
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
  name: fleetwire:fleetwire-exporter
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
  name: fleetwire:fleetwire-exporter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetwire:fleetwire-exporter
subjects:
- kind: ServiceAccount
  name: fleetwire-exporter
  namespace: fleetwire
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
  name: fleetwire-exporter
  namespace: fleetwire
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
  name: fleetwire-exporter
  namespace: fleetwire
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleetwire-exporter
subjects:
- kind: ServiceAccount
  name: fleetwire-exporter
  namespace: fleetwire
---
apiVersion: v1
kind: Service
metadata:
  name: fleetwire-exporter
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
    app.kubernetes.io/component: exporter
spec:
  selector:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/component: exporter
  ports:
  - name: http
    port: 8080
    targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetwire-exporter
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-exporter
    app.kubernetes.io/instance: fleetwire-exporter
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetwire-exporter
      app.kubernetes.io/instance: fleetwire-exporter
      app.kubernetes.io/component: exporter
  template:
    metadata:
      labels:
        app.kubernetes.io/component: exporter
        app.kubernetes.io/instance: fleetwire-exporter
        app.kubernetes.io/name: fleetwire-exporter
      annotations:
        checksum/settings: e6b0504731133fda94791eaa7c5fd1f10db94532e53f065b0fe75e8d8cf94ccc
    spec:
      serviceAccountName: fleetwire-exporter
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: fleetwire-exporter
            app.kubernetes.io/instance: fleetwire-exporter
            app.kubernetes.io/component: exporter
      containers:
      - name: fleetwire
        image: fleetwire-exporter:0.1.0
        imagePullPolicy: IfNotPresent
        args:
        - export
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
        envFrom:
        - configMapRef:
            name: fleetwire-exporter-variables
        ports:
        - name: http
          containerPort: 8080
        startupProbe:
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
          failureThreshold: 6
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
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: settings
          mountPath: /etc/fleetwire
          readOnly: true
      volumes:
      - name: tmp
        emptyDir: {}
      - name: settings
        configMap:
          name: fleetwire-exporter
