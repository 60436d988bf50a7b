{{- $spec := dict "serviceAccountName" (include "fleetwire.name" .) }}
{{- $pod := dict "root" . "kafkaUser" (include "fleetwire.kafkaUser" .) "spec" $spec }}
{{- $workload := dict "component" "exporter" "suffix" "" "replicas" .Values.replicas "strategy" "RollingUpdate" }}
{{ include "fleetwire.surroundings" . }}
{{ include "fleetwire.workload" (merge (dict "args" (include "fleetwire.exportArgs" .)) $workload $pod) }}
{{ include "fleetwire.doctor" (merge (dict "args" (printf "- doctor\n%s" (include "fleetwire.hubArgs" .))) $pod) }}
