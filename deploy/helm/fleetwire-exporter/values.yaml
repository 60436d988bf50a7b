hub: ""  # this hub's name, a DNS label; required, unless addon.enabled

kafka:
  bootstrap: ""  # HOST:PORT, with commas between; required, unless to.url or a transportSecret is given
  caSecret: ""  # turns TLS on; every .crt and .pem in it is trusted
  userSecret: ""  # has user.crt and user.key, or password
  authentication: tls  # or scram-sha-512, scram-sha-256, plain; or aws-msk-iam, with no Secret
  username: ""  # else the Secret's name
  properties: {}  # for librdkafka; write a secret as ${env:NAME} or ${file:PATH}

format: json  # or avro
mode: binary  # or structured

# For Avro. Every Secret is optional.
schemaRegistry:
  url: ""
  loginSecret: ""  # has username and password
  tokenSecret: ""  # or this, which has token
  caSecret: ""  # its key "ca.crt" is trusted
  certificateSecret: ""  # has tls.crt and tls.key

# Sends events over HTTP, with no Kafka.
to:
  url: ""
  tokenSecret: ""  # its key "token" is sent as a bearer token
  caSecret: ""  # its key "ca.crt" is trusted
  certificateSecret: ""  # has tls.crt and tls.key

dialect: native  # or globalhub, to stand in for a Go agent
globalhub:
  statusTopic: ""  # else kafka.yaml's, or gh-status.HUB
  specTopic: ""  # else kafka.yaml's, or gh-spec
  eventSendMode: batch  # or single
  deployMode: default  # standalone reads no spec topic
  transportSecret: ""  # the agent's Secret with kafka.yaml, in place of the values under kafka
  certificateSecrets: []  # those that its ca.secret and client.secret name

# The volume of an exporter with to.url or the Go dialect. It outlives the release.
ledger:
  existingClaim: ""
  size: 1Gi
  storageClassName: ""  # else the default class
  fsGroup: auto  # a number, or none. auto is 65532, and none on OpenShift, which picks its own

# Installs an OCM add-on, which puts an exporter with these values on each hub that a placement picks.
# In a value, {{CLUSTER_NAME}} stands for the hub's name.
addon:
  enabled: false
  namespace: fleetwire-exporter  # on each hub
  placements:  # each in the release's namespace, unless it names another
    - name: fleetwire-hubs
  hubs: []  # with strimzi.cluster, those that get topics and a user

image: {repository: fleetwire-exporter, tag: "", pullPolicy: IfNotPresent, pullSecrets: []}
replicas: null  # 2, of which one leads; with a ledger's volume, 1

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
# That Kafka needs authorization of the type simple, and users are tls or scram-sha-512.
strimzi:
  cluster: ""
  namespace: ""  # else the release's
  apiVersion: kafka.strimzi.io/v1  # before Strimzi 0.49, kafka.strimzi.io/v1beta2
  resources: true  # false where Strimzi runs in another Kubernetes cluster
  replicas: 3  # of each topic; fewer only where there are fewer brokers

serviceMonitor: {enabled: false, interval: 30s, labels: {}}
alertRules: {enabled: false, labels: {}}
networkPolicy:
  enabled: false
  from: []    # peers that may reach port 8080
  egress: []  # with any rule here, all else but DNS is closed

serviceAccount: {annotations: {}}  # such as the role for aws-msk-iam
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
