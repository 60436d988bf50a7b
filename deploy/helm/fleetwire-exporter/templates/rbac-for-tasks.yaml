{{- /* The rules of each namespace, and under "" the cluster-wide ones. */}}
{{- $rules := dict }}
{{- range include "fleetwire.allowances" . | fromYamlArray }}
{{- $scope := .namespace | default "" }}
{{- if or (contains "*" $scope) (eq .plural "namespaces") }}{{ $scope = "" }}{{ end }}
{{- $rule := dict "apiGroups" (list .group) "resources" (list .plural) "verbs" (list "get" "create" "patch" "delete") }}
{{- $_ := set $rules $scope (append (get $rules $scope | default list) $rule) }}
{{- end }}
{{- range .Values.tasks.retryIn }}
{{- $_ := set $rules . (concat (get $rules .) ($.Files.Get "retry-rules.yaml" | fromYamlArray)) }}
{{- end }}
{{- $name := printf "%s:%s:tasks" .Release.Namespace (include "fleetwire.name" .) }}
{{- range $namespace, $granted := $rules }}
{{ include "fleetwire.grant" (dict "root" $ "name" $name "namespace" $namespace "rules" $granted) }}
{{- end }}
