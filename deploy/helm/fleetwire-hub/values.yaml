kafka:
  bootstrap: ""  # required: HOST:PORT, with commas between
  caSecret: ""  # turns TLS on; every .crt and .pem in it is trusted
  userSecret: ""  # has user.crt and user.key, or password
  authentication: tls  # or scram-sha-512, scram-sha-256, plain; or aws-msk-iam, with no Secret
  username: ""  # else the Secret's name
  properties: {}  # for librdkafka; write a secret as ${env:NAME} or ${file:PATH}
  rulesUserSecret: ""  # a user of the rule runners' own

# For Avro. Every Secret is optional.
schemaRegistry:
  url: ""
  loginSecret: ""  # has username and password
  tokenSecret: ""  # or this, which has token
  caSecret: ""  # its key "ca.crt" is trusted
  certificateSecret: ""  # has tls.crt and tls.key

database:  # a Secret that holds a postgresql:// URL
  secret: fleetwire-database
  key: uri

# A Secret whose key "token" opens the dashboard and the API. Else the chart makes one.
tokenSecret: ""

# Teams, as in docs/access.md.
access:
  file: ""  # its text: --set-file access.file=access.yaml
  tokenSecrets: []  # each key of these is the file /etc/tokens/SECRET/KEY

image: {repository: fleetwire, tag: "", pullPolicy: IfNotPresent, pullSecrets: []}
replicas: 2  # they share the hubs

# docs/deploy.md says which measurements these come from.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}

ingress: {enabled: false, host: "", className: "", tlsSecret: "", annotations: {}}
route: {enabled: false, host: "", annotations: {}}

alertsTopic: fleetwire-alerts  # "" publishes none
fleetTopic: fleetwire-fleet  # of ClusterAdded, ClusterMoved and ClusterRetired; likewise

# For Go agents, and exporters in their dialect. Their own gh-status.HUB is read in any case.
goAgents:
  sharedTopic: false  # lets Strimzi's users read gh-status, which older agents share
  resync: false  # asks the agents for their state at each start
  specTopic: gh-spec  # where they are asked
  makeSpecTopic: false  # through Strimzi, where no Go global hub has made it

# Sends every alert there, with no rulebook.
alertmanager:
  urls: []  # of each replica, with no login in them
  loginSecret: ""  # its key "login" holds USER:PASSWORD, or a token
  caSecret: ""  # its key "ca.crt" is trusted

# A runner for each name, under which its state is kept:
#   tracking:
#     rulebook: ""  # its text: --set-file rules.tracking.rulebook=tracking.yml
#     vars: {}  # or a file's text, which may hold !vault values
#     vaultSecret: ""  # its key "password" opens !vault values
#     ports: {}  # of its webhook and alertmanager sources, for its Service: {alerts: 5000}
#     from: []  # under networkPolicy, the peers that may reach those ports
#     files: {}  # playbooks and templates, by their path from the rulebook
#     inventory: ""  # the text of one
#     envVars: []  # names that become variables, as with --env-vars
#     envFrom: []  # Secrets that hold them
#     serviceAccountName: ""  # else it has no token for this cluster
#     replicas: 1  # any more stand by; with ports, there can be no more
#     extraArgs: []
#     resources: {}
rules: {}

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
