# `make manifests` writes each chart's values.schema.json from this. A mapping with no `type` stands
# for an object that has those keys and no others.
parts:
  - &text {type: string}
  - &switch {type: boolean}
  - &object {type: object}
  - &objects {type: array, items: *object}
  - &texts {type: array, items: *text}
  - &labels {type: object, additionalProperties: *text}
  - &replicas {type: integer, minimum: 0}
  - &name {type: string, pattern: '^([a-z0-9][-a-z0-9.]*)?$'}
  - &secret {type: string, pattern: '^(([a-z0-9]|\{\{CLUSTER_NAME\}\})([-a-z0-9.]|\{\{CLUSTER_NAME\}\})*)?$'}
  - &url {type: string, pattern: '^(https?://[^/@\s]+(/\S*)?)?$'}
  - &topic {type: string, pattern: '^[-A-Za-z0-9._]{0,249}$'}
  - &label {type: string, pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'}
  - &kind {type: string, pattern: '^[A-Za-z][A-Za-z0-9]*$'}
  - &plural {type: string, pattern: '^[a-z][-a-z0-9]*$'}
  - &prefix {type: string, pattern: '^[-A-Za-z0-9._]{1,186}$'}
  - &kafka
    bootstrap: *text
    caSecret: *secret
    userSecret: *secret
    authentication: {type: string, enum: [tls, scram-sha-512, scram-sha-256, plain, aws-msk-iam]}
    username: *text
    properties:
      type: object
      propertyNames: {pattern: '^[a-z0-9._]+$'}
      additionalProperties: {type: [string, number, boolean], pattern: '^[^\r\n]*$'}
  - &common
    global: *object
    image:
      repository: {type: string, minLength: 1}
      tag: *text
      pullPolicy: {type: string, enum: [Always, IfNotPresent, Never]}
      pullSecrets: *texts
    resources: *object
    schemaRegistry:
      url: *url
      loginSecret: *secret
      tokenSecret: *secret
      caSecret: *secret
      certificateSecret: *secret
    serviceAccount: {annotations: *labels}
    strimzi:
      cluster: *name
      namespace: *name
      apiVersion: *text
      resources: *switch
      replicas: {type: integer, minimum: 1}
    serviceMonitor:
      enabled: *switch
      interval: {type: string, pattern: '^[0-9]+[smh]$'}
      labels: *labels
    alertRules: {enabled: *switch, labels: *labels}
    networkPolicy: {enabled: *switch, from: *objects, egress: *objects}
    bindAddress: {type: string, minLength: 1}
    extraArgs: *texts
    env: *objects
    envFrom: *objects
    extraVolumes: *objects
    extraVolumeMounts: *objects
    podLabels: *labels
    podAnnotations: *labels
    nodeSelector: *labels
    tolerations: *objects
    affinity: *object
    priorityClassName: *text

fleetwire-exporter:
  hub: {type: string, pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$'}
  replicas: {type: [integer, "null"], minimum: 0}
  format: {type: string, enum: [json, avro]}
  mode: {type: string, enum: [binary, structured]}
  to: {url: *url, tokenSecret: *secret, caSecret: *secret, certificateSecret: *secret}
  dialect: {type: string, enum: [native, globalhub]}
  globalhub:
    statusTopic: {type: string, pattern: '^([-A-Za-z0-9._]|\{\{CLUSTER_NAME\}\}){0,249}$'}
    specTopic: *topic
    eventSendMode: {type: string, enum: [batch, single]}
    deployMode: {type: string, enum: [default, local, standalone]}
    transportSecret: *secret
    certificateSecrets: {type: array, items: {<<: *secret, minLength: 1}}
  ledger:
    existingClaim: *name
    size: {type: string, pattern: '^[0-9.]+[kKMGT]i?$'}
    storageClassName: *name
    fsGroup: {type: [integer, string], minimum: 1, pattern: '^(auto|none)$'}
  addon:
    enabled: *switch
    namespace: *label
    hubs: {type: array, items: *label, uniqueItems: true}
    placements:
      type: array
      items:
        type: object
        required: [name]
        additionalProperties: false
        properties:
          name: {<<: *name, minLength: 1}
          namespace: *label
          configs: *objects
          rolloutStrategy: *object
  topics: {eventsPrefix: *prefix, statePrefix: *prefix, tasksPrefix: *prefix}
  kafka: *kafka
  kinds: {}  # a switch for each built-in kind is added
  kubernetesEvents: *switch
  partitions: {type: integer, minimum: 1, maximum: 1000}
  watch:
    type: array
    items:
      type: object
      required: [plural, apiVersion, kind]
      properties:
        plural: {<<: *plural, not: {const: secrets}}
        apiVersion: {type: string, pattern: '^([-a-z0-9.]+/)?[a-z0-9]+$'}
        kind: *kind
  tasks:
    retryIn: {type: array, items: *label, uniqueItems: true}
    allow:
      type: array
      items:
        type: object
        required: [kind, group, plural]
        additionalProperties: false
        properties:
          kind: *kind
          group: *name
          plural: *plural
          namespace: {type: string, pattern: '^[-a-z0-9*]*$'}
          verbs: {type: array, minItems: 1}  # `make manifests` adds the names
  <<: *common

fleetwire-hub:
  kafka: {<<: *kafka, rulesUserSecret: *name}
  topics: {eventsPrefix: *prefix, statePrefix: *prefix, tasksPrefix: *prefix}
  database: {secret: {type: string, minLength: 1}, key: {type: string, minLength: 1}}
  tokenSecret: *name
  access: {file: *text, tokenSecrets: {type: array, uniqueItems: true, items: {<<: *name, minLength: 1}}}
  ingress: {enabled: *switch, host: *name, className: *text, tlsSecret: *name, annotations: *labels}
  route: {enabled: *switch, host: *name, annotations: *labels}
  replicas: *replicas
  alertsTopic: *topic
  fleetTopic: *topic
  goAgents:
    sharedTopic: *switch
    resync: *switch
    specTopic: {<<: *topic, minLength: 1}
    makeSpecTopic: *switch
  alertmanager:
    urls: {type: array, items: {type: string, pattern: '^https?://[^@,\s]+$'}}
    loginSecret: *name
    caSecret: *name
  rules:
    type: object
    propertyNames: {pattern: '^[a-z0-9]([-a-z0-9]{0,21}[a-z0-9])?$'}
    additionalProperties:
      type: object
      required: [rulebook]
      additionalProperties: false
      properties:
        rulebook: {type: string, minLength: 1}
        vars: {type: [object, string]}
        vaultSecret: *name
        ports:
          type: object
          # A container's port has a name of 15 characters at most, with a letter in it.
          propertyNames: {pattern: '^[a-z](-?[a-z0-9])*$', maxLength: 15, not: {const: http}}
          additionalProperties: {type: integer, minimum: 1024, maximum: 65535, not: {const: 8080}}
        from: *objects
        files:
          type: object
          propertyNames: {pattern: '^\w[-\w.]*(/\w[-\w.]*)*$'}
          additionalProperties: *text
        inventory: *text
        envVars: {type: array, items: {type: string, pattern: '^\w+$'}}
        envFrom: *objects
        serviceAccountName: *name
        replicas: *replicas
        extraArgs: *texts
        resources: *object
  <<: *common
