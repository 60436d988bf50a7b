{{/* The kinds that are on, as YAML: the group and plural of each Kind.group. */}}
{{- define "fleetwire.kinds" -}}
{{- $kinds := dict -}}
{{- range $kind, $resource := .Files.Get "kinds.yaml" | fromYaml -}}
{{- if get $.Values.kinds $kind -}}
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
  - kind: ServiceAccount
    name: {{ include "fleetwire.name" .root }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}

{{- define "fleetwire.settings" -}}
kafka.properties: {{ include "fleetwire.kafkaProperties" . | quote }}
{{- with .Values.watch }}
watch.yaml: |
  {{- range . }}
  ---
  {{- omit . "plural" | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "fleetwire.strimziUser" }}fleetwire-exporter-{{ .Values.hub }}{{ end }}

{{/* Those that export and doctor both take. */}}
{{- define "fleetwire.hubArgs" -}}
- --hub={{ .Values.hub }}
{{ include "fleetwire.kafkaArgs" . }}
- {{ printf "--state-prefix=%s" .Values.topics.statePrefix | quote }}
{{- with include "fleetwire.allowances" . | fromYamlArray }}
- {{ printf "--tasks-prefix=%s" $.Values.topics.tasksPrefix | quote }}
{{- range . }}
{{- $verbs := empty .verbs | ternary "" (print ":" (join "," .verbs)) }}
- {{ printf "--allow-tasks=%s.%s:%s%s" .kind (.group | default "core") (.namespace | default "") $verbs | quote }}
{{- end }}
{{- end }}
- --leader-elect
- --lease-namespace={{ .Release.Namespace }}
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
- --partitions={{ .Values.partitions }}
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
