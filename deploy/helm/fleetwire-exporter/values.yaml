hub: ""  # required: this hub's name, a DNS label

kafka:
  bootstrap: ""  # required: HOST:PORT, with commas between
  caSecret: ""  # turns TLS on; every .crt and .pem in it is trusted
  userSecret: ""  # has user.crt and user.key, or password
  authentication: tls  # or scram-sha-512, scram-sha-256, plain
  username: ""  # else the Secret's name
  properties: {}  # for librdkafka; write a secret as ${env:NAME} or ${file:PATH}

image: {repository: fleetwire-exporter, tag: "", pullPolicy: IfNotPresent, pullSecrets: []}
replicas: 2  # one leads, and the others stand by

# docs/deploy.md says which measurements these come from.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

# Each that is on adds list and watch to the ClusterRole. Its CRD need not be installed.
kinds:
  ManagedCluster: true
  ClusterDeployment: true
  Policy: true
  AgentClusterInstall: true
  Application: true
  Cluster: true
  ClusterCurator: true
  ClusterGroupUpgrade: true
  ClusterInstance: true
  HostedCluster: true
  ManagedClusterAddOn: true
  ManagedClusterInfo: true
  MulticlusterApplicationSetReport: true
  PlacementDecision: true
  PolicySet: true
  Rollout: true
  Subscription: true
  SubscriptionReport: true
  # The account could read the install logs and the Secrets that these hold.
  ClusterProvision: false
  ManifestWork: false
kubernetesEvents: false

# Watch definitions, each with the plural that RBAC knows the kind by:
# - {plural: backups, apiVersion: velero.io/v1, kind: Backup}
watch: []

tasks:
  # Each adds the rights that its verbs take. In one namespace it is a Role there. With a * in the
  # namespace, or with none, RBAC cannot follow, and only the exporter keeps to the pattern.
  # - {kind: ConfigMap, group: "", plural: configmaps, namespace: team-a}
  # - {kind: ManagedCluster, group: cluster.open-cluster-management.io, plural: managedclusters, verbs: [patch]}
  allow: []
  # Namespaces whose failed installs may be diagnosed, retried and cleaned up. It reads Secrets there.
  retryIn: []

partitions: 3  # of the event topic, when it is created

topics:
  eventsPrefix: gh-status.
  statePrefix: fleetwire-state.
  tasksPrefix: fleetwire-tasks.

# With a cluster's name, the chart makes its KafkaTopics and KafkaUsers, and mounts their Secrets.
strimzi:
  cluster: ""
  namespace: ""  # else the release's
  apiVersion: kafka.strimzi.io/v1
  resources: true  # false where Strimzi runs in another Kubernetes cluster
  replicas: 3  # of each topic; fewer only where there are fewer brokers

serviceMonitor: {enabled: false, interval: 30s, labels: {}}
alertRules: {enabled: false, labels: {}}
networkPolicy:
  enabled: false
  from: []    # peers that may reach port 8080
  egress: []  # with any rule here, all else but DNS is closed

bindAddress: 0.0.0.0  # "[::]" on IPv6
extraArgs: []
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
