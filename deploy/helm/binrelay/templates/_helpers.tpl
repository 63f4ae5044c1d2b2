{{/* Short enough for the suffixes that Kubernetes adds to a StatefulSet's name. */}}
{{- define "binrelay.name" -}}
{{- ternary .Release.Name (printf "%s-binrelay" .Release.Name) (contains "binrelay" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "binrelay.selector" -}}
app.kubernetes.io/name: binrelay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "binrelay.labels" -}}
{{ include "binrelay.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
