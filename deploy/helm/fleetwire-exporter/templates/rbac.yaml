{{- if not .Values.addon.enabled }}
{{- $name := include "fleetwire.name" . }}

{{- /* The uid of kube-system tells this hub from any other. */}}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list "kube-system") "verbs" (list "get")) }}
{{- $watched := include "fleetwire.kinds" . | fromYaml }}
{{- if .Values.kubernetesEvents }}{{ $_ := set $watched "Event" (dict "group" "" "plural" "events") }}{{ end }}
{{- range $watched }}
{{- $rules = append $rules (dict "apiGroups" (list .group) "resources" (list .plural) "verbs" (list "list" "watch")) }}
{{- end }}
{{- if eq .Values.dialect "globalhub" }}
{{- /* What a Go manager is told about the hub itself. */}}
{{- $rules = concat $rules (list
  (dict "apiGroups" (list "config.openshift.io") "resources" (list "clusterversions") "resourceNames" (list "version") "verbs" (list "get"))
  (dict "apiGroups" (list "config.openshift.io") "resources" (list "consoles") "resourceNames" (list "cluster") "verbs" (list "get"))
  (dict "apiGroups" (list "route.openshift.io") "resources" (list "routes") "resourceNames" (list "console" "grafana") "verbs" (list "get"))
  (dict "apiGroups" (list "operator.open-cluster-management.io") "resources" (list "multiclusterhubs") "verbs" (list "list"))
) }}
{{- end }}
{{ include "fleetwire.grant" (dict "root" . "name" (printf "%s:%s" .Release.Namespace $name) "rules" $rules) }}

{{- if not .Values.to.url }}
{{- /* RBAC cannot tie create to a name. */}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $rules = list
  (merge (dict "verbs" (list "create")) $leases)
  (merge (dict "verbs" (list "get" "update") "resourceNames" (list (include "fleetwire.lease" .))) $leases)
}}
{{- with .Values.globalhub.transportSecret }}
{{- $names := prepend $.Values.globalhub.certificateSecrets . }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $names "verbs" (list "get")) }}
{{- end }}
{{ include "fleetwire.grant" (dict "root" . "name" $name "namespace" .Release.Namespace "rules" $rules) }}
{{- end }}
{{- end }}
