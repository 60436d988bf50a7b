{{- if and .Values.strimzi.cluster .Values.strimzi.resources }}
{{- $events := list "topic" (print .Values.topics.eventsPrefix "*") "Read" }}
{{- $serve := list $events (list "topic" (print .Values.topics.statePrefix "*") "Read") (list "group" "fleetwire-hub-*" "Read") }}
{{- $serve = append $serve (list "topic" (print .Values.topics.tasksPrefix "*") "Read") }}
{{- $rules := list $events }}
{{- with .Values.goAgents }}
{{- if .sharedTopic }}
{{- $shared := list "topic" (trimSuffix "." $.Values.topics.eventsPrefix) "Read" }}
{{- $serve = append $serve $shared }}
{{- $rules = append $rules $shared }}
{{- end }}
{{- if .resync }}{{ $serve = append $serve (list "topic" .specTopic "Write") }}{{ end }}
{{- if .makeSpecTopic }}
{{- $config := dict "cleanup.policy" "delete" "retention.ms" "86400000" }}
{{ include "fleetwire.kafkaTopic" (dict "root" $ "name" (print (include "fleetwire.name" $) "-spec") "topic" .specTopic "partitions" 1 "config" $config) }}
{{- end }}
{{- end }}
{{- range $what, $topic := dict "alerts" .Values.alertsTopic "fleet" .Values.fleetTopic }}
{{- with $topic }}
{{- $serve = append $serve (list "topic" . "Write" "Create") }}
{{- $rules = append $rules (list "topic" . "Read") }}
{{- $config := dict "cleanup.policy" "delete" "retention.ms" "2592000000" }}
{{ include "fleetwire.kafkaTopic" (dict "root" $ "name" (print (include "fleetwire.name" $) "-" $what) "topic" . "partitions" 1 "config" $config) }}
{{- end }}
{{- end }}
{{ include "fleetwire.strimziKafkaUser" (dict "root" . "name" (include "fleetwire.kafkaUser" .) "acls" $serve) }}
{{- if .Values.rules }}
{{- if eq (include "fleetwire.rulesUser" .) (include "fleetwire.kafkaUser" .) }}
{{- fail "kafka.rulesUserSecret must differ from kafka.userSecret: Strimzi makes a user for each" }}
{{- end }}
{{ include "fleetwire.strimziKafkaUser" (dict "root" . "name" (include "fleetwire.rulesUser" .) "acls" $rules) }}
{{- end }}
{{- end }}
