{{- if and .Values.strimzi.cluster .Values.strimzi.resources }}
{{- $hub := .Values.hub }}
{{- $events := print .Values.topics.eventsPrefix $hub }}
{{- $state := print .Values.topics.statePrefix $hub }}
{{- $config := dict "cleanup.policy" "delete" "retention.ms" "2592000000" "retention.bytes" "-1" }}
{{ include "fleetwire.kafkaTopic" (dict "root" . "name" (print "fleetwire-events-" $hub) "topic" $events "partitions" .Values.partitions "config" $config) }}
{{- $config = dict "cleanup.policy" "compact" "segment.ms" "21600000" "segment.bytes" "67108864" }}
{{ include "fleetwire.kafkaTopic" (dict "root" . "name" (print "fleetwire-state-" $hub) "topic" $state "partitions" 1 "config" $config) }}
{{- $acls := list
  (list "topic" $events "Write" "DescribeConfigs" "Create")
  (list "topic" $state "Write" "Read" "DescribeConfigs" "Create")
  (list "transactionalId" (include "fleetwire.transactionalId" .) "Write")
}}
{{- if include "fleetwire.allowances" . | fromYamlArray }}
{{- $tasks := print .Values.topics.tasksPrefix $hub }}
{{- $config = dict "cleanup.policy" "compact" "segment.ms" "21600000" "max.compaction.lag.ms" "86400000" }}
{{ include "fleetwire.kafkaTopic" (dict "root" . "name" (print "fleetwire-tasks-" $hub) "topic" $tasks "partitions" 1 "config" $config) }}
{{- $acls = append $acls (list "topic" $tasks "Read" "Write" "DescribeConfigs" "Create") }}
{{- end }}
{{ include "fleetwire.strimziKafkaUser" (dict "root" . "name" (include "fleetwire.kafkaUser" .) "acls" $acls) }}
{{- end }}
