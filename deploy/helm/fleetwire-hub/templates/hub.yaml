{{- $token := include "fleetwire.tokenSecret" . }}
{{- $env := list
  (include "fleetwire.databaseVariable" . | fromYaml)
  (dict "name" "FLEETWIRE_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" $token "key" "token")))
}}
{{- $spec := dict "serviceAccountName" (include "fleetwire.name" .) "automountServiceAccountToken" false }}
{{- $pod := dict "root" . "kafkaUser" (include "fleetwire.kafkaUser" .) "spec" $spec "env" $env }}
{{- /* Recreate, so that the earlier release has stopped before the tables are upgraded. */}}
{{- $workload := dict "component" "hub" "suffix" "" "replicas" .Values.replicas "strategy" "Recreate" "tokenSecret" $token }}
{{ include "fleetwire.surroundings" . }}
{{ include "fleetwire.workload" (merge (dict "args" (include "fleetwire.serveArgs" .)) $workload $pod) }}
{{ include "fleetwire.doctor" (merge (dict "args" (printf "- doctor\n%s" (include "fleetwire.hubArgs" .))) $pod) }}
{{- if not .Values.tokenSecret }}
---
apiVersion: v1
kind: Secret
{{ include "fleetwire.metadata" (list . "-token") }}
data:
  {{- $kept := lookup "v1" "Secret" .Release.Namespace $token | dig "data" "token" "" }}
  token: {{ $kept | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
