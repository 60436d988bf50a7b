{{- if not .Values.addon.enabled }}
{{- /* The rules of each namespace, and under "" the cluster-wide ones. */}}
{{- $rules := dict }}
{{- $rights := .Files.Get "task-rights.yaml" | fromYaml }}
{{- range $allowed := include "fleetwire.allowances" . | fromYamlArray }}
{{- $scope := .namespace | default "" }}
{{- if or (contains "*" $scope) (eq .plural "namespaces") }}{{ $scope = "" }}{{ end }}
{{- $kind := printf "%s.%s" .kind .group | trimSuffix "." | lower }}
{{- $verbs := list }}
{{- range $task := .verbs | default $rights.default }}
{{- $verbs = concat $verbs (get $rights.onTheKind $task | default list) }}
{{- range $rights.further }}
{{- if and (eq (lower .kind) $kind) (has $task .tasks) }}
{{- $place := .clusterWide | ternary "" $scope }}
{{- $_ := set $rules $place (append (get $rules $place | default list) .rule | uniq) }}
{{- end }}
{{- end }}
{{- end }}
{{- with $verbs }}
{{- $rule := dict "apiGroups" (list $allowed.group) "resources" (list $allowed.plural) "verbs" (uniq .) }}
{{- $_ := set $rules $scope (append (get $rules $scope | default list) $rule) }}
{{- end }}
{{- end }}
{{- $name := printf "%s:%s:tasks" .Release.Namespace (include "fleetwire.name" .) }}
{{- range $namespace, $granted := $rules }}
{{ include "fleetwire.grant" (dict "root" $ "name" $name "namespace" $namespace "rules" $granted) }}
{{- end }}
{{- end }}
