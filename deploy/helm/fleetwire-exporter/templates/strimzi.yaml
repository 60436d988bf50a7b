{{/* One hub's topics and user. */}}
{{- define "fleetwire.strimziResources" }}
{{- $hub := .Values.hub }}
{{- $events := print .Values.topics.eventsPrefix $hub }}
{{- $status := .Values.globalhub.statusTopic | default $events | replace "{{CLUSTER_NAME}}" $hub }}
{{- /* Another status topic may be one that hubs share, and is not this hub's to make. */}}
{{- if eq $status $events }}
{{- $config := dict "cleanup.policy" "delete" "retention.ms" "2592000000" "retention.bytes" "-1" }}
{{ include "fleetwire.kafkaTopic" (dict "root" . "name" (print "fleetwire-events-" $hub) "topic" $events "partitions" .Values.partitions "config" $config) }}
{{- end }}
{{- $acls := list }}
{{- if eq .Values.dialect "globalhub" }}
{{- $acls = list (list "topic" $status "Write") }}
{{- if ne .Values.globalhub.deployMode "standalone" }}
{{- $acls = append $acls (list "topic" (.Values.globalhub.specTopic | default "gh-spec") "Read") }}
{{- end }}
{{- else }}
{{- $state := print .Values.topics.statePrefix $hub }}
{{- $config := dict "cleanup.policy" "compact" "segment.ms" "21600000" "segment.bytes" "67108864" }}
{{ include "fleetwire.kafkaTopic" (dict "root" . "name" (print "fleetwire-state-" $hub) "topic" $state "partitions" 1 "config" $config) }}
{{- $acls = list
  (list "topic" $events "Write" "DescribeConfigs" "Create")
  (list "topic" $state "Write" "Read" "DescribeConfigs" "Create")
  (list "transactionalId" (include "fleetwire.transactionalId" .) "Write")
}}
{{- end }}
{{- if include "fleetwire.allowances" . | fromYamlArray }}
{{- $tasks := print .Values.topics.tasksPrefix $hub }}
{{- $config := dict "cleanup.policy" "compact" "segment.ms" "21600000" "max.compaction.lag.ms" "86400000" }}
{{ include "fleetwire.kafkaTopic" (dict "root" . "name" (print "fleetwire-tasks-" $hub) "topic" $tasks "partitions" 1 "config" $config) }}
{{- $acls = append $acls (list "topic" $tasks "Read" "Write" "DescribeConfigs" "Create") }}
{{- end }}
{{ include "fleetwire.strimziKafkaUser" (dict "root" . "name" (include "fleetwire.kafkaUser" .) "acls" $acls) }}
{{- end }}

{{- if and .Values.strimzi.cluster .Values.strimzi.resources }}
{{- if not .Values.addon.enabled }}
{{- include "fleetwire.strimziResources" . }}
{{- else if not .Values.addon.hubs }}
{{- fail "addon.hubs: name the hubs that Strimzi is to make topics and a user for, or set strimzi.resources=false" }}
{{- else if and .Values.kafka.userSecret (not (contains "{{CLUSTER_NAME}}" .Values.kafka.userSecret)) }}
{{- fail "kafka.userSecret names each hub's KafkaUser, so put {{CLUSTER_NAME}} in it" }}
{{- else }}
{{- range $hub := .Values.addon.hubs }}
{{- $values := set (deepCopy $.Values) "hub" $hub }}
{{- range $key := list "userSecret" "username" }}
{{- $_ := get $values.kafka $key | replace "{{CLUSTER_NAME}}" $hub | set $values.kafka $key }}
{{- end }}
{{- include "fleetwire.strimziResources" (dict "Values" $values "Release" $.Release "Chart" $.Chart) }}
{{- end }}
{{- end }}
{{- else if .Values.addon.hubs }}
{{- fail "addon.hubs only says whom Strimzi makes users for, and needs strimzi.cluster. A placement picks the hubs" }}
{{- end }}
