{{- if .Values.addon.enabled }}
{{- if .Values.hub }}{{ fail "hub has no meaning with addon.enabled, where each hub has its ManagedCluster's name: leave it out" }}{{ end }}
{{- $name := include "fleetwire.name" . }}
{{- $namespace := .Values.addon.namespace }}

{{- /* The chart's own templates, rendered as for a hub whose name OCM fills in. */}}
{{- $values := mergeOverwrite (deepCopy .Values) (dict "hub" "{{CLUSTER_NAME}}") }}
{{- $_ := set $values.addon "enabled" false }}
{{- $release := dict "Name" .Release.Name "Namespace" $namespace }}
{{- $hub := dict "InAddOn" true "Values" $values "Release" $release "Chart" .Chart "Files" .Files "Capabilities" .Capabilities }}
{{- include "fleetwire.checkAddOn" $hub }}

{{- /* Deleting the namespace would take along the hub's credentials, and whatever else is in it. */}}
{{- $kept := dict "addon.open-cluster-management.io/deletion-orphan" "" }}
{{- $manifests := list (dict "apiVersion" "v1" "kind" "Namespace" "metadata" (dict "name" $namespace "annotations" $kept)) }}
{{- if .Values.alertRules.enabled }}
{{- /* The work agent may make all else. It needs this right until it has deleted the rules. */}}
{{- $labels := dict "open-cluster-management.io/aggregate-to-work" "true" }}
{{- $manifests = append $manifests (dict
  "apiVersion" "rbac.authorization.k8s.io/v1"
  "kind" "ClusterRole"
  "metadata" (dict "name" (printf "%s:%s:work" $namespace $name) "labels" $labels "annotations" $kept)
  "rules" (list (dict "apiGroups" (list "monitoring.coreos.com") "resources" (list "prometheusrules") "verbs" (list "get" "create" "update" "patch" "delete")))
) }}
{{- end }}
{{- range $file := list "rbac.yaml" "rbac-for-tasks.yaml" "exporter.yaml" }}
{{- /* OCM takes every {{...}} for a variable of its own, and has no escape. */}}
{{- $text := include (print $.Template.BasePath "/" $file) $hub | replace "{{ $labels.hub }}" "{{CLUSTER_NAME}}" | replace "{{ $labels.kind }}" "A kind" }}
{{- range regexSplit "(?m)^---$" $text -1 }}
{{- with fromYaml . }}
{{- with .Error }}{{ fail . }}{{ end }}
{{- with regexReplaceAll `\{\{[A-Za-z_]\w*\}\}` (toJson .) "" | regexFind `\{\{[^"]{0,40}` }}
{{- fail (printf "OCM would erase %s from the add-on: only a variable such as {{CLUSTER_NAME}} may stand in double braces" .) }}
{{- end }}
{{- $manifests = append $manifests . }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnTemplate
metadata:
  name: {{ $name }}
  labels:
    {{- include "fleetwire.labels" . | nindent 4 }}
spec:
  addonName: {{ $name }}
  agentSpec:
    {{- range $manifests }}
    {{- if eq .kind "PersistentVolumeClaim" }}
    {{- /* The default is to replace it whole, which a bound claim refuses. */}}
    manifestConfigs:
      - resourceIdentifier:
          resource: persistentvolumeclaims
          name: {{ .metadata.name }}
          namespace: {{ quote $namespace }}
        updateStrategy:
          type: ServerSideApply
    {{- end }}
    {{- end }}
    workload:
      manifests:
        {{- toYaml $manifests | nindent 8 }}
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ClusterManagementAddOn
metadata:
  name: {{ $name }}
  labels:
    {{- include "fleetwire.labels" . | nindent 4 }}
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
        name: {{ $name }}
    - group: addon.open-cluster-management.io
      resource: addondeploymentconfigs
  installStrategy:
    type: {{ empty .Values.addon.placements | ternary "Manual" "Placements" }}
    {{- with .Values.addon.placements }}
    placements:
      {{- range . }}
      - {{ merge (deepCopy .) (dict "namespace" $.Release.Namespace) | toYaml | nindent 8 | trim }}
      {{- end }}
    {{- end }}
{{- end }}
