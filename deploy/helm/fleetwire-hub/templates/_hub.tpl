{{- define "fleetwire.settings" -}}
kafka.properties: {{ include "fleetwire.kafkaProperties" . | quote }}
{{- end }}

{{- define "fleetwire.strimziUser" }}{{ include "fleetwire.name" . }}{{ end }}

{{- define "fleetwire.rulesUser" -}}
{{- $shared := include "fleetwire.kafkaUser" . -}}
{{- if .Values.kafka.rulesUserSecret -}}
{{- if not $shared }}{{ fail "kafka.rulesUserSecret needs kafka.userSecret too" }}{{ end -}}
{{- .Values.kafka.rulesUserSecret -}}
{{- else -}}
{{- $shared }}{{ if .Values.strimzi.cluster }}-rules{{ end -}}
{{- end -}}
{{- end }}

{{- define "fleetwire.tokenSecret" -}}
{{- .Values.tokenSecret | default (printf "%s-token" (include "fleetwire.name" .)) -}}
{{- end }}

{{/* A variable, since a flag would show the password in the process list. */}}
{{- define "fleetwire.databaseVariable" -}}
name: FLEETWIRE_DB
valueFrom:
  secretKeyRef:
    name: {{ quote .Values.database.secret }}
    key: {{ quote .Values.database.key }}
{{- end }}

{{/* Those that serve and doctor both take. */}}
{{- define "fleetwire.hubArgs" -}}
{{ include "fleetwire.kafkaArgs" . }}
- {{ printf "--state-prefix=%s" .Values.topics.statePrefix | quote }}
- {{ printf "--tasks-prefix=%s" .Values.topics.tasksPrefix | quote }}
- {{ printf "--alerts-topic=%s" .Values.alertsTopic | quote }}
- {{ printf "--fleet-topic=%s" .Values.fleetTopic | quote }}
{{- if .Values.goAgents.resync }}
- --resync
- {{ printf "--spec-topic=%s" .Values.goAgents.specTopic | quote }}
{{- end }}
{{- end }}

{{- define "fleetwire.serveArgs" -}}
- serve
{{ include "fleetwire.hubArgs" . }}
{{ include "fleetwire.listenArg" . }}
{{- if (.Values.access).file }}
- --access=/etc/access/access.yaml
{{- end }}
{{- range .Values.alertmanager.urls }}
- {{ printf "--alertmanager=%s" . | quote }}
{{- end }}
{{- if .Values.alertmanager.loginSecret }}
- --alertmanager-login-file=/etc/alertmanager/login/login
{{- end }}
{{- if .Values.alertmanager.caSecret }}
- --alertmanager-ca=/etc/alertmanager/ca/ca.crt
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* Takes the root, the runner's name and its values. */}}
{{- define "fleetwire.runnerArgs" -}}
{{- $runner := last . -}}
- rules
- run
- /etc/rules/rulebook.yml
- --name={{ index . 1 }}
- --vars=/etc/rules/vars.yml
{{- if $runner.inventory }}
- --inventory=/etc/rules/inventory
{{- end }}
{{- if $runner.vaultSecret }}
- --vault-password-file=/etc/vault/password
{{- end }}
{{- range $runner.envVars }}
- --env-vars={{ . }}
{{- end }}
{{ include "fleetwire.kafkaArgs" (first .) }}
{{ include "fleetwire.listenArg" (first .) }}
{{- range $runner.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* Refuses ports that senders could not rely on. Takes the root, the runner's name and its values. */}}
{{- define "fleetwire.checkPorts" -}}
{{- $name := print "rules." (index . 1) }}
{{- $runner := last . }}
{{- $ports := list }}
{{- range $runner.ports }}{{ $ports = append $ports (toString .) }}{{ end }}
{{- if ne (len $ports) (len (uniq $ports)) }}{{ fail (print $name ".ports has one number twice") }}{{ end }}
{{- if gt (int $runner.replicas) 1 }}
{{- fail (print $name ".replicas: a runner with ports has one replica, since the Service would also send requests to a standby, which takes none") }}
{{- end }}
{{- if and (first .).Values.networkPolicy.enabled (not $runner.from) }}
{{- fail (print $name ".from: name the peers that may reach its ports, which networkPolicy closes") }}
{{- end }}
{{- /* A rulebook of another shape is left to the runner, which says what is wrong with it. */}}
{{- range $ruleset := fromYamlArray $runner.rulebook }}
{{- if and (kindIs "map" $ruleset) (kindIs "slice" $ruleset.sources) }}
{{- range $source := $ruleset.sources }}
{{- range $plugin, $arguments := kindIs "map" $source | ternary $source dict }}
{{- if regexMatch `(^|\.)(webhook|alertmanager)$` $plugin }}
{{- $given := kindIs "map" $arguments | ternary $arguments dict }}
{{- $port := $given.port | default 5000 | toString }}
{{- if and (has $port $ports) (regexMatch `^(localhost|127\..*|::1)$` ($given.host | default "localhost" | toString)) }}
{{- fail (printf "%s.rulebook: %s listens on loopback, where no Service reaches port %s. Give it host: 0.0.0.0" $name $plugin $port) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
