{{- $token := include "fleetwire.tokenSecret" . }}
{{- $env := list
  (include "fleetwire.databaseVariable" . | fromYaml)
  (dict "name" "FLEETWIRE_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" $token "key" "token")))
}}
{{- $spec := dict "serviceAccountName" (include "fleetwire.name" .) "automountServiceAccountToken" false }}
{{- $pod := dict "root" . "kafkaUser" (include "fleetwire.kafkaUser" .) "spec" $spec "env" $env }}
{{- /* Recreate, so that the earlier release has stopped before the tables are upgraded. */}}
{{- $workload := dict "component" "hub" "suffix" "" "replicas" .Values.replicas "strategy" "Recreate" "tokenSecret" $token }}
{{- $mounts := list }}
{{- $volumes := list }}
{{- $secrets := dict "alertmanager/login" .Values.alertmanager.loginSecret "alertmanager/ca" .Values.alertmanager.caSecret }}
{{- if and (values $secrets | compact) (not .Values.alertmanager.urls) }}
{{- fail "alertmanager's Secrets need alertmanager.urls" }}
{{- end }}
{{- if (.Values.access).file }}
{{- $mounts = append $mounts (dict "name" "access" "mountPath" "/etc/access" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "access" "configMap" (dict "name" (print (include "fleetwire.name" .) "-access"))) }}
{{- end }}
{{- range $number, $secret := (.Values.access).tokenSecrets }}
{{- if not $.Values.access.file }}{{ fail "access.tokenSecrets needs access.file" }}{{ end }}
{{- $name := printf "tokens-%d" $number }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/etc/tokens/" $secret) "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" $secret)) }}
{{- end }}
{{ include "fleetwire.surroundings" . }}
{{ include "fleetwire.workload" (merge (dict "args" (include "fleetwire.serveArgs" .) "mounts" $mounts "volumes" $volumes "secrets" $secrets) $workload $pod) }}
{{ include "fleetwire.doctor" (merge (dict "args" (printf "- doctor\n%s" (include "fleetwire.hubArgs" .))) $pod) }}
{{- with (.Values.access).file }}
---
apiVersion: v1
kind: ConfigMap
{{ include "fleetwire.metadata" (list $ "-access") }}
data:
  access.yaml: {{ toJson . }}
{{- end }}
{{- if not .Values.tokenSecret }}
---
apiVersion: v1
kind: Secret
{{ include "fleetwire.metadata" (list . "-token") }}
data:
  {{- $kept := lookup "v1" "Secret" .Release.Namespace $token | dig "data" "token" "" }}
  token: {{ $kept | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
