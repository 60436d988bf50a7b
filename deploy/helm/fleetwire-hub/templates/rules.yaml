{{- range $name, $runner := .Values.rules }}
{{- $component := print "rules-" $name }}
{{- $suffix := print "-" $component }}
{{- $vars := $runner.vars | default dict }}
{{- $files := dict "rulebook.yml" $runner.rulebook "vars.yml" (kindIs "string" $vars | ternary $vars (toYaml $vars)) }}
{{- with $runner.inventory }}{{ $_ := set $files "inventory" . }}{{ end }}
{{- $items := list }}
---
apiVersion: v1
kind: ConfigMap
{{ include "fleetwire.metadata" (list $ $suffix) }}
data:
  {{- range $path, $text := merge $files ($runner.files | default dict) }}
  {{- $key := replace "/" "__" $path }}
  {{- $items = append $items (dict "key" $key "path" $path) }}
  {{ quote $key }}: {{ toJson $text }}
  {{- end }}
{{- /* The shared process namespace has an init, which reaps what a playbook leaves behind. */}}
{{- $spec := dict
  "serviceAccountName" ($runner.serviceAccountName | default (include "fleetwire.name" $))
  "automountServiceAccountToken" (not (empty $runner.serviceAccountName))
  "shareProcessNamespace" true
}}
{{ include "fleetwire.workload" (dict
  "root" $
  "component" $component
  "suffix" $suffix
  "replicas" (dig "replicas" 1 $runner)
  "strategy" "Recreate"
  "spec" $spec
  "args" (include "fleetwire.runnerArgs" (list $ $name $runner))
  "kafkaUser" (include "fleetwire.rulesUser" $)
  "env" (list (include "fleetwire.databaseVariable" $ | fromYaml))
  "envFrom" $runner.envFrom
  "resources" $runner.resources
  "ports" $runner.ports
  "secrets" (dict "vault" $runner.vaultSecret)
  "mounts" (list (dict "name" "rules" "mountPath" "/etc/rules" "readOnly" true))
  "volumes" (list (dict "name" "rules" "configMap" (dict "name" (print (include "fleetwire.name" $) $suffix) "items" $items)))
) }}
{{- if $runner.ports }}
{{- include "fleetwire.checkPorts" (list $ $name $runner) }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "fleetwire.metadata" (list $ $suffix) }}
spec:
  podSelector:
    matchLabels:
      {{- include "fleetwire.podsOf" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        {{- range $runner.ports }}
        - port: {{ . }}
        {{- end }}
      from:
        {{- toYaml $runner.from | nindent 8 }}
{{- end }}
{{- end }}
{{- end }}
