{{- if not .Values.addon.enabled }}
{{- include "fleetwire.checkValues" . }}
{{- $spec := dict "serviceAccountName" (include "fleetwire.name" .) }}
{{- $secrets := dict "to/token" .Values.to.tokenSecret "to/ca" .Values.to.caSecret "to/certificate" .Values.to.certificateSecret }}
{{- $pod := dict "root" . "kafkaUser" (include "fleetwire.kafkaUser" .) "spec" $spec "secrets" $secrets }}
{{- $workload := dict "component" "exporter" "suffix" "" "replicas" 2 "strategy" "RollingUpdate" "args" (include "fleetwire.exportArgs" .) }}
{{- $doctor := dict "args" (printf "- doctor\n%s" (include "fleetwire.hubArgs" .)) }}
{{- $claim := include "fleetwire.ledgerClaim" . }}
{{- if $claim }}
{{- $group := .Values.ledger.fsGroup }}
{{- if eq (toString $group) "auto" }}
{{- $group = .Capabilities.APIVersions.Has "security.openshift.io/v1" | ternary "none" 65532 }}
{{- end }}
{{- $workload = mergeOverwrite $workload (dict
  "replicas" 1
  "strategy" "Recreate"
  "fsGroup" (int $group)
  "volumes" (list (dict "name" "ledger" "persistentVolumeClaim" (dict "claimName" $claim)))
) }}
{{- $_ := set $pod "mounts" (list (dict "name" "ledger" "mountPath" "/var/lib/fleetwire")) }}
{{- /* The claim is the exporter's alone, and may be on another node. */}}
{{- $_ := set $doctor "volumes" (list (dict "name" "ledger" "emptyDir" dict)) }}
{{- end }}
{{- $workload = merge $workload $pod }}
{{- if not (kindIs "invalid" .Values.replicas) }}{{ $_ := set $workload "replicas" .Values.replicas }}{{ end }}
{{ include "fleetwire.surroundings" . }}
{{- if and $claim (not .Values.ledger.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "fleetwire.metadata" (list . "-ledger") }}
  annotations:
    {{- /* It holds the events that have not been delivered. */}}
    {{- if .InAddOn }}
    addon.open-cluster-management.io/deletion-orphan: ""
    {{- else }}
    helm.sh/resource-policy: keep
    {{- end }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.ledger.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .Values.ledger.size }}
{{- end }}
{{ include "fleetwire.workload" $workload }}
{{- if not .InAddOn }}
{{ include "fleetwire.doctor" (merge $doctor $pod) }}
{{- end }}
{{- end }}
