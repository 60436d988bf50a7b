{{/* What both charts share. Edit helm/common/_common.tpl: `make manifests` copies it into each. */}}

{{/* Short enough for a suffix of 30 characters. */}}
{{- define "fleetwire.name" -}}
{{- $name := printf "%s-%s" .Release.Name .Chart.Name -}}
{{- if contains "fleetwire" .Release.Name }}{{ $name = .Release.Name }}{{ end -}}
{{- if gt (len $name) 33 -}}
{{- $name = printf "%s-%s" (trunc 24 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- replace "." "-" $name -}}
{{- end }}

{{- define "fleetwire.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "fleetwire.labels" -}}
{{ include "fleetwire.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
{{- end }}

{{/* Takes the root and a suffix for the name. Its last lines are the labels. */}}
{{- define "fleetwire.metadata" -}}
{{- $ := first . -}}
metadata:
  name: {{ include "fleetwire.name" $ }}{{ last . }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "fleetwire.labels" $ | nindent 4 }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "fleetwire.podsOf" -}}
{{ include "fleetwire.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The Secret of the chart's Kafka user, if it has one. */}}
{{- define "fleetwire.kafkaUser" -}}
{{- if .Values.kafka.userSecret }}{{ .Values.kafka.userSecret }}
{{- else if .Values.strimzi.cluster }}{{ include "fleetwire.strimziUser" . }}
{{- end }}
{{- end }}

{{- define "fleetwire.kafkaAuthority" -}}
{{- if .Values.kafka.caSecret }}{{ .Values.kafka.caSecret }}
{{- else if .Values.strimzi.cluster }}{{ .Values.strimzi.cluster }}-cluster-ca-cert
{{- end }}
{{- end }}

{{- define "fleetwire.kafkaProperties" -}}
{{- $all := dict "client.id" "fleetwire" -}}
{{- if include "fleetwire.kafkaAuthority" . -}}
{{- $_ := set $all "security.protocol" "SSL" -}}
{{- $_ := set $all "ssl.ca.location" "/etc/kafka/cluster-ca" -}}
{{- end -}}
{{- if eq .Values.kafka.authentication "aws-msk-iam" -}}
{{- if include "fleetwire.kafkaUser" . -}}
{{- fail "kafka.authentication: aws-msk-iam logs in as the pod's role, and takes no kafka.userSecret or strimzi.cluster" -}}
{{- end -}}
{{- $_ := set $all "security.protocol" "SASL_SSL" -}}
{{- $_ := set $all "sasl.mechanism" "AWS_MSK_IAM" -}}
{{- else if and (include "fleetwire.kafkaUser" .) (eq .Values.kafka.authentication "tls") -}}
{{- $_ := set $all "security.protocol" "SSL" -}}
{{- $_ := set $all "ssl.certificate.location" "/etc/kafka/user/user.crt" -}}
{{- $_ := set $all "ssl.key.location" "/etc/kafka/user/user.key" -}}
{{- else if include "fleetwire.kafkaUser" . -}}
{{- $_ := set $all "security.protocol" "SASL_SSL" -}}
{{- $_ := set $all "sasl.mechanism" (upper .Values.kafka.authentication) -}}
{{- $_ := set $all "sasl.username" "${env:KAFKA_USER}" -}}
{{- $_ := set $all "sasl.password" "${file:/etc/kafka/user/password}" -}}
{{- end -}}
{{- $registry := include "fleetwire.registryProperties" . | fromYaml -}}
{{- range $name, $value := mergeOverwrite $all $registry .Values.kafka.properties -}}
{{ $name }}={{ kindIs "string" $value | ternary $value (toJson $value) }}
{{ end -}}
{{- end }}

{{- define "fleetwire.registryProperties" -}}
{{- with .Values.schemaRegistry }}
{{- if .url }}
schema.registry.url: {{ quote .url }}
{{- else if or .loginSecret .tokenSecret .caSecret .certificateSecret }}
{{- fail "schemaRegistry's Secrets need schemaRegistry.url" }}
{{- end }}
{{- if and .loginSecret .tokenSecret }}
{{- fail "schemaRegistry.loginSecret and schemaRegistry.tokenSecret rule each other out" }}
{{- else if .loginSecret }}
schema.registry.basic.auth.user.info: ${file:/etc/registry/login/username}:${file:/etc/registry/login/password}
{{- else if .tokenSecret }}
schema.registry.bearer.auth.token: ${file:/etc/registry/token/token}
{{- end }}
{{- if .caSecret }}
schema.registry.ssl.ca.location: /etc/registry/ca/ca.crt
{{- end }}
{{- if .certificateSecret }}
schema.registry.ssl.certificate.location: /etc/registry/certificate/tls.crt
schema.registry.ssl.key.location: /etc/registry/certificate/tls.key
{{- end }}
{{- end }}
{{- end }}

{{- define "fleetwire.kafkaArgs" -}}
{{- if not .Values.kafka.bootstrap }}{{ fail "kafka.bootstrap is needed: HOST:PORT" }}{{ end -}}
- {{ printf "--kafka=%s" .Values.kafka.bootstrap | quote }}
- --kafka-config=/etc/fleetwire/kafka.properties
- {{ printf "--events-prefix=%s" .Values.topics.eventsPrefix | quote }}
{{- end }}

{{- define "fleetwire.listenArg" -}}
- {{ printf "--listen=%s:8080" .Values.bindAddress | quote }}
{{- end }}

{{/*
A pod template under the restricted Pod Security profile. It takes a dictionary:
root, component, args (YAML), kafkaUser, and optionally env, envFrom, mounts, volumes, secrets
(each Secret by its folder under /etc), ports (more of them, by name), resources, fsGroup,
spec (more fields of the pod), and job (true for no port and no probes).
*/}}
{{- define "fleetwire.pod" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $secrets := merge (dict
  "kafka/cluster-ca" (include "fleetwire.kafkaAuthority" $root)
  "kafka/user" .kafkaUser
  "registry/login" $values.schemaRegistry.loginSecret
  "registry/token" $values.schemaRegistry.tokenSecret
  "registry/ca" $values.schemaRegistry.caSecret
  "registry/certificate" $values.schemaRegistry.certificateSecret
) (.secrets | default dict) -}}
metadata:
  labels:
    {{- $own := include "fleetwire.podsOf" (list $root .component) | fromYaml }}
    {{- merge $own $values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- $checksum := dict "checksum/settings" (include "fleetwire.settings" $root | sha256sum) }}
    {{- merge $checksum $values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- toYaml .spec | nindent 2 }}
  {{- /* A Service's variables could be taken for FLEETWIRE_* settings. */}}
  enableServiceLinks: false
  terminationGracePeriodSeconds: 40
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
    {{- with .fsGroup }}
    fsGroup: {{ int . }}
    {{- /* Else every start would open the volume's files to the group. */}}
    fsGroupChangePolicy: OnRootMismatch
    {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with get $values $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "fleetwire.podsOf" (list $root .component) | nindent 10 }}
  containers:
    - name: fleetwire
      image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        {{- .args | nindent 8 }}
      {{- $env := concat (.env | default list) $values.env }}
      {{- if .kafkaUser }}
      {{- $env = prepend $env (dict "name" "KAFKA_USER" "value" ($values.kafka.username | default .kafkaUser)) }}
      {{- end }}
      {{- with $env }}
      env:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with concat $values.envFrom (.envFrom | default list) }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if not .job }}
      ports:
        - name: http
          containerPort: 8080
        {{- range $name, $port := .ports }}
        - name: {{ quote $name }}
          containerPort: {{ $port }}
        {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
      resources:
        {{- .resources | default $values.resources | toYaml | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      {{- /* Never with subPath, which would keep a rotated Secret from arriving. */}}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: settings, mountPath: /etc/fleetwire, readOnly: true}
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ replace "/" "-" $folder }}, mountPath: /etc/{{ $folder }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- with concat (.mounts | default list) $values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {}
    - name: settings
      configMap:
        name: {{ include "fleetwire.name" $root }}
    {{- range $folder, $secret := $secrets }}
    {{- if $secret }}
    - name: {{ replace "/" "-" $folder }}
      secret:
        secretName: {{ quote $secret }}
    {{- end }}
    {{- end }}
    {{- with concat (.volumes | default list) $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* A Deployment, its Service and its budget. Takes a pod's dictionary, with suffix, replicas and strategy. */}}
{{- define "fleetwire.workload" -}}
{{- $pods := include "fleetwire.podsOf" (list .root .component) -}}
{{- $metadata := include "fleetwire.metadata" (list .root .suffix) -}}
---
apiVersion: apps/v1
kind: Deployment
{{ $metadata }}
spec:
  replicas: {{ .replicas }}
  strategy:
    type: {{ .strategy }}
  selector:
    matchLabels:
      {{- $pods | nindent 6 }}
  template:
    {{- include "fleetwire.pod" . | nindent 4 }}
---
apiVersion: v1
kind: Service
{{ $metadata }}
    app.kubernetes.io/component: {{ .component }}
spec:
  selector:
    {{- $pods | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
    {{- range $name, $port := .ports }}
    - name: {{ quote $name }}
      port: {{ $port }}
      targetPort: {{ quote $name }}
    {{- end }}
  {{- if .ports }}
  {{- /* One failing source makes a runner unready, and must not cut the others off. */}}
  publishNotReadyAddresses: true
  {{- end }}
{{- if gt (int .replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ $metadata }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $pods | nindent 6 }}
{{- end }}
{{- if .root.Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ $metadata }}
    {{- with .root.Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- $pods | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .root.Values.serviceMonitor.interval }}
      {{- with .tokenSecret }}
      authorization:
        credentials:
          name: {{ quote . }}
          key: token
      {{- end }}
{{- end }}
{{- end }}

{{/* `helm test` runs it. Takes a pod's dictionary. */}}
{{- define "fleetwire.doctor" -}}
---
apiVersion: batch/v1
kind: Job
{{ include "fleetwire.metadata" (list .root "-doctor") }}
  annotations:
    helm.sh/hook: test
spec:
  backoffLimit: 0
  template:
    {{- $job := dict "component" "doctor" "job" true "spec" (dict "restartPolicy" "Never") }}
    {{- include "fleetwire.pod" (merge $job .) | nindent 4 }}
{{- end }}

{{/* The settings, the account, the alert rules in the chart's alerts.yaml and the NetworkPolicy. */}}
{{- define "fleetwire.surroundings" -}}
{{- $metadata := include "fleetwire.metadata" (list . "") -}}
---
apiVersion: v1
kind: ConfigMap
{{ $metadata }}
data:
  {{- include "fleetwire.settings" . | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
{{ $metadata }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if .Values.alertRules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ $metadata }}
    {{- with .Values.alertRules.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- $name := include "fleetwire.name" . }}
  {{- .Files.Get "alerts.yaml" | replace "NAMESPACE" .Release.Namespace | replace "SERVICE" $name | nindent 2 }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ $metadata }}
spec:
  podSelector:
    matchLabels:
      {{- include "fleetwire.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports:
        - port: http
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- /* OpenShift's DNS pods listen on 5353. */}}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and a name. Its last lines are the labels. */}}
{{- define "fleetwire.strimziMetadata" -}}
{{- $ := first . -}}
metadata:
  name: {{ last . | quote }}
  namespace: {{ $.Values.strimzi.namespace | default $.Release.Namespace | quote }}
  labels:
    strimzi.io/cluster: {{ quote $.Values.strimzi.cluster }}
    {{- include "fleetwire.labels" $ | nindent 4 }}
{{- end }}

{{/* Takes root, name, topic, partitions and config. */}}
{{- define "fleetwire.kafkaTopic" -}}
---
apiVersion: {{ .root.Values.strimzi.apiVersion }}
kind: KafkaTopic
{{ include "fleetwire.strimziMetadata" (list .root .name) }}
  annotations:
    {{- /* Deleting the resource would delete the topic. */}}
    helm.sh/resource-policy: keep
spec:
  topicName: {{ quote .topic }}
  partitions: {{ .partitions }}
  replicas: {{ .root.Values.strimzi.replicas }}
  config:
    {{- toYaml .config | nindent 4 }}
    message.timestamp.type: LogAppendTime
    {{- if ge (int .root.Values.strimzi.replicas) 3 }}
    min.insync.replicas: "2"
    {{- end }}
{{- end }}

{{/* Takes root, name and acls: lists of a type, a name (a final * makes it a prefix) and operations. */}}
{{- define "fleetwire.strimziKafkaUser" -}}
{{- $kafka := .root.Values.kafka -}}
{{- if not (has $kafka.authentication (list "tls" "scram-sha-512")) -}}
{{- fail (printf "kafka.authentication: Strimzi makes tls and scram-sha-512 users, and no %s one. Choose one of those, or set strimzi.resources=false and make the user yourself" $kafka.authentication) -}}
{{- else if and (eq $kafka.authentication "tls") (gt (len .name) 64) -}}
{{- fail (printf "Strimzi gives no Secret to a tls user whose name is over 64 characters: shorten %s in kafka.userSecret or kafka.rulesUserSecret" .name) -}}
{{- else if and (ne $kafka.authentication "tls") (ne ($kafka.username | default .name) .name) -}}
{{- fail (printf "kafka.username: Strimzi would know this user as %s. Leave it out" .name) -}}
{{- end -}}
---
apiVersion: {{ .root.Values.strimzi.apiVersion }}
kind: KafkaUser
{{ include "fleetwire.strimziMetadata" (list .root .name) }}
spec:
  authentication:
    type: {{ .root.Values.kafka.authentication }}
  authorization:
    type: simple
    acls:
      {{- range .acls }}
      - resource:
          type: {{ first . }}
          name: {{ index . 1 | trimSuffix "*" | quote }}
          patternType: {{ index . 1 | hasSuffix "*" | ternary "prefix" "literal" }}
        operations: {{ slice . 2 | toJson }}
      {{- end }}
{{- end }}
