{{- $name := include "fleetwire.name" . }}

{{- /* The uid of kube-system tells this hub from any other. */}}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list "kube-system") "verbs" (list "get")) }}
{{- $watched := include "fleetwire.kinds" . | fromYaml }}
{{- if .Values.kubernetesEvents }}{{ $_ := set $watched "Event" (dict "group" "" "plural" "events") }}{{ end }}
{{- range $watched }}
{{- $rules = append $rules (dict "apiGroups" (list .group) "resources" (list .plural) "verbs" (list "list" "watch")) }}
{{- end }}
{{ include "fleetwire.grant" (dict "root" . "name" (printf "%s:%s" .Release.Namespace $name) "rules" $rules) }}

{{- /* RBAC cannot tie create to a name. */}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $rules = list
  (merge (dict "verbs" (list "create")) $leases)
  (merge (dict "verbs" (list "get" "update") "resourceNames" (list (include "fleetwire.lease" .))) $leases)
}}
{{ include "fleetwire.grant" (dict "root" . "name" $name "namespace" .Release.Namespace "rules" $rules) }}
