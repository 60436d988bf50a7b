{{/* The kinds that are on, as YAML: the group and plural of each Kind.group. */}}
{{- define "fleetwire.kinds" -}}
{{- $kinds := dict -}}
{{- range $kind, $resource := .Files.Get "kinds.yaml" | fromYaml -}}
{{- if and (get $.Values.kinds $kind) (or $resource.inGoDialect (eq $.Values.dialect "native")) -}}
{{- $_ := set $kinds (printf "%s.%s" $kind $resource.group) $resource -}}
{{- end -}}
{{- end -}}
{{- range .Values.watch -}}
{{- $group := regexReplaceAll "/?[^/]*$" .apiVersion "" -}}
{{- $_ := set $kinds (printf "%s.%s" .kind $group | trimSuffix ".") (dict "group" $group "plural" .plural) -}}
{{- end -}}
{{- if not $kinds }}{{ fail "kinds: switch at least one on, or give a definition under watch" }}{{ end -}}
{{- toYaml $kinds -}}
{{- end }}

{{- define "fleetwire.allowances" -}}
{{- $all := list -}}
{{- range .Values.tasks.allow -}}
{{- $allowed := deepCopy . -}}
{{- /* A retry reads Secrets, so it is granted only where it is asked for. */ -}}
{{- if and (eq (lower .kind) "clusterdeployment") (not .verbs) -}}
{{- $_ := set $allowed "verbs" (list "apply" "patch" "delete-own" "diagnose" "clean-up") -}}
{{- end -}}
{{- $all = append $all $allowed -}}
{{- end -}}
{{- range .Values.tasks.retryIn -}}
{{- $all = append $all (dict "kind" "ClusterDeployment" "group" "hive.openshift.io" "plural" "clusterdeployments" "namespace" . "verbs" (list "diagnose" "retry-provision" "clean-up")) -}}
{{- end -}}
{{- toYaml $all -}}
{{- end }}

{{/* A role and its binding. Takes root, name, rules, and a namespace unless it is cluster-wide. */}}
{{- define "fleetwire.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- $metadata := dict "name" .name "labels" (include "fleetwire.labels" .root | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  {{- if and .root.InAddOn .namespace (ne .namespace .root.Release.Namespace) }}
  {{- /* If OCM moves this role to a namespace that it was not meant for, it then binds nobody. */}}
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:serviceaccount:{{ .root.Release.Namespace }}:{{ include "fleetwire.name" .root }}
  {{- else }}
  - kind: ServiceAccount
    name: {{ include "fleetwire.name" .root }}
    namespace: {{ quote .root.Release.Namespace }}
  {{- end }}
{{- end }}

{{- define "fleetwire.settings" -}}
{{- if .Values.kafka.bootstrap -}}
kafka.properties: {{ include "fleetwire.kafkaProperties" . | quote }}
{{- end }}
{{- with .Values.watch }}
watch.yaml: |
  {{- range . }}
  ---
  {{- omit . "plural" | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A certificate's common name has 64 characters at most. */}}
{{- define "fleetwire.strimziUser" -}}
{{- $name := print "fleetwire-exporter-" .Values.hub -}}
{{- if and (eq .Values.kafka.authentication "tls") (gt (len $name) 64) -}}
{{- /* With a dot, which no hub's name has, so that it is no other hub's user. */ -}}
{{- $name = printf "%s.%s" (trunc 47 $name | trimAll "-") (sha256sum .Values.hub | trunc 16) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* Not empty where the ledger is a file. */}}
{{- define "fleetwire.ledgerClaim" -}}
{{- if or .Values.to.url (eq .Values.dialect "globalhub") -}}
{{- .Values.ledger.existingClaim | default (print (include "fleetwire.name" .) "-ledger") -}}
{{- end -}}
{{- end }}

{{/* Those that export and doctor both take. */}}
{{- define "fleetwire.hubArgs" -}}
- --hub={{ .Values.hub }}
{{- if not (or .Values.to.url .Values.globalhub.transportSecret) }}
{{ include "fleetwire.kafkaArgs" . }}
{{- end }}
{{- if not .Values.to.url }}
- {{ printf "--state-prefix=%s" .Values.topics.statePrefix | quote }}
{{- end }}
{{- with .Values.to }}
{{- if .url }}
- {{ printf "--to=%s" .url | quote }}
{{- end }}
{{- if .tokenSecret }}
- --to-token-file=/etc/to/token/token
{{- end }}
{{- if .caSecret }}
- --to-ca=/etc/to/ca/ca.crt
{{- end }}
{{- if .certificateSecret }}
- --to-cert=/etc/to/certificate/tls.crt
- --to-key=/etc/to/certificate/tls.key
{{- end }}
{{- end }}
{{- if include "fleetwire.ledgerClaim" . }}
- --ledger=/var/lib/fleetwire/ledger.db
{{- else }}
- --partitions={{ .Values.partitions }}
{{- end }}
{{- if ne .Values.format "json" }}
- --format={{ .Values.format }}
{{- end }}
{{- if eq .Values.dialect "globalhub" }}
- --dialect=globalhub
{{- with .Values.globalhub }}
{{- range $flag, $value := dict "status-topic" .statusTopic "spec-topic" .specTopic "deploy-mode" .deployMode "event-send-mode" .eventSendMode "transport-config-secret" .transportSecret }}
{{- if $value }}
- {{ printf "--%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with include "fleetwire.allowances" . | fromYamlArray }}
- {{ printf "--tasks-prefix=%s" $.Values.topics.tasksPrefix | quote }}
{{- range . }}
{{- $verbs := empty .verbs | ternary "" (print ":" (join "," .verbs)) }}
- {{ printf "--allow-tasks=%s.%s:%s%s" .kind (.group | default "core") (.namespace | default "") $verbs | quote }}
{{- end }}
{{- end }}
{{- if not .Values.to.url }}
- --leader-elect
{{- /* OCM may move an add-on to another namespace. The default is the pod's own. */}}
{{- if not .InAddOn }}
- --lease-namespace={{ .Release.Namespace }}
{{- end }}
{{- end }}
{{- range include "fleetwire.kinds" . | fromYaml | keys | sortAlpha }}
- --kind={{ . }}
{{- end }}
{{- if .Values.watch }}
- --watch=/etc/fleetwire/watch.yaml
{{- end }}
{{- if .Values.kubernetesEvents }}
- --kubernetes-events
{{- end }}
{{- end }}

{{- define "fleetwire.exportArgs" -}}
- export
{{ include "fleetwire.hubArgs" . }}
{{- if ne .Values.mode "binary" }}
- --mode={{ .Values.mode }}
{{- end }}
{{ include "fleetwire.listenArg" . }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* A ledger under another prefix has a transactional id and a Lease of its own. */}}
{{- define "fleetwire.transactionalId" -}}
fleetwire.{{ .Values.hub }}
{{- if ne .Values.topics.statePrefix "fleetwire-state." }}.{{ .Values.topics.statePrefix }}{{ .Values.hub }}{{ end }}
{{- end }}

{{- define "fleetwire.lease" -}}
fleetwire-{{ .Values.hub }}
{{- if ne .Values.topics.statePrefix "fleetwire-state." }}.{{ sha256sum .Values.topics.statePrefix | trunc 8 }}{{ end }}
{{- end }}
