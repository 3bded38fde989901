{{/* Short enough that a role's name fits after it. */}}
{{- define "nextclick.name" -}}
{{ contains "nextclick" .Release.Name | ternary .Release.Name (print .Release.Name "-nextclick") | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "nextclick.labels" -}}
app.kubernetes.io/name: nextclick
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Prometheus's job label, which keeps releases apart. */}}
{{- define "nextclick.job" -}}
{{ .Release.Namespace }}/{{ include "nextclick.name" . }}
{{- end }}

{{- define "nextclick.settings" -}}
{{- $settings := deepCopy .Values.settings }}
{{- $_ := required "set settings.broker to Kafka's HOST:PORT" $settings.broker }}
{{- if .Values.storeClaim }}
  {{- if $settings.store }}
    {{- fail "set settings.store or storeClaim, not both" }}
  {{- end }}
  {{- $_ = set $settings "store" "/var/lib/nextclick" }}
{{- else if not (regexMatch "^[a-z0-9]+://[^/]" (default "" $settings.store)) }}
  {{- fail "servers and the trainer share a store: set settings.store to an s3:// URL, or storeClaim" }}
{{- end }}
{{- $toml := toToml $settings }}
{{- with regexFind "(?m)^ *(\\w*password|\\w*token|\\w*secret|erasure_key) =" $toml }}
  {{- fail (printf "%s would be readable in a ConfigMap: move it from settings to the Secret" (trimAll " =" .)) }}
{{- end }}
{{- $toml }}
{{- end }}
