{{/* Refuses values that would have no effect, or with which the pod could not start. */}}
{{- define "fleetwire.checkValues" -}}
{{- $values := .Values }}
{{- if not $values.hub }}{{ fail "hub is needed: this hub's name" }}{{ end }}
{{- $ofKafka := dict
  "kafka.bootstrap" $values.kafka.bootstrap
  "kafka.caSecret" $values.kafka.caSecret
  "kafka.userSecret" $values.kafka.userSecret
  "kafka.properties" $values.kafka.properties
  "strimzi.cluster" $values.strimzi.cluster
}}
{{- $ofOurTopics := dict
  "tasks" (or $values.tasks.allow $values.tasks.retryIn)
  "format" (ne $values.format "json")
  "schemaRegistry" (values $values.schemaRegistry | compact)
}}
{{- $isGo := eq $values.dialect "globalhub" }}
{{- if $values.to.url }}
{{- include "fleetwire.refuse" (list "with to.url" (merge (dict "dialect" $isGo) $ofKafka $ofOurTopics)) }}
{{- else }}
{{- include "fleetwire.refuse" (list "without to.url" (dict "to" (values $values.to | compact))) }}
{{- end }}
{{- if $isGo }}
{{- $native := dict "watch" $values.watch "kubernetesEvents" $values.kubernetesEvents "mode" (ne $values.mode "binary") }}
{{- include "fleetwire.refuse" (list "with dialect=globalhub" (merge $native $ofOurTopics)) }}
{{- else }}
{{- $given := pick $values.globalhub "statusTopic" "specTopic" "transportSecret" | values | compact }}
{{- include "fleetwire.refuse" (list "without dialect=globalhub" (dict "globalhub" $given)) }}
{{- end }}
{{- if $values.globalhub.transportSecret }}
{{- include "fleetwire.refuse" (list "with globalhub.transportSecret" $ofKafka) }}
{{- else }}
{{- include "fleetwire.refuse" (list "without globalhub.transportSecret" (dict "globalhub.certificateSecrets" $values.globalhub.certificateSecrets)) }}
{{- end }}
{{- if and (include "fleetwire.ledgerClaim" .) (gt (int $values.replicas) 1) }}
{{- fail "replicas: with to.url or dialect=globalhub the ledger is a file, which one pod has at a time. Give 1, or leave it out" }}
{{- end }}
{{- if and (not .InAddOn) (toJson $values | contains "{{CLUSTER_NAME}}") }}
{{- fail "{{CLUSTER_NAME}} is filled in only with addon.enabled" }}
{{- end }}
{{- end }}

{{/* Takes a circumstance, and values by their names. */}}
{{- define "fleetwire.refuse" -}}
{{- range $name, $value := last . }}
{{- if $value }}{{ fail (printf "%s has no meaning %s: leave it out" $name (first $)) }}{{ end }}
{{- end }}
{{- end }}

{{/* Every hub gets the template, so it must hold no secret, and no login that they would share. */}}
{{- define "fleetwire.checkAddOn" -}}
{{- $kafka := .Values.kafka }}
{{- range $name, $value := $kafka.properties }}
{{- $isSecret := regexMatch `(password|passphrase|secret|key\.pem|user\.info|auth\.token)$` $name }}
{{- if and $isSecret (not (regexMatch `\$\{(env|file):` (toString $value))) }}
{{- fail (printf "kafka.properties: %s would be in the add-on's template, which every hub gets. Write ${file:PATH} or ${env:NAME}" $name) }}
{{- end }}
{{- end }}
{{- $user := $kafka.username | default (include "fleetwire.kafkaUser" .) }}
{{- $login := get $kafka.properties "sasl.username" | default (eq $kafka.authentication "tls" | ternary "" $user) | toString }}
{{- /* $ConnectionString is the one name that Event Hubs has for all. */}}
{{- if and $login (not (regexMatch `\{\{|\$` $login)) }}
{{- fail (printf "every hub would log in to Kafka as %s. Put {{CLUSTER_NAME}} in kafka.userSecret or kafka.username" $login) }}
{{- end }}
{{- end }}
