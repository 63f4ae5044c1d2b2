apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "binrelay.name" . }}
  labels: {{- include "binrelay.labels" . | nindent 4 }}
data:
  binrelay.toml: {{ .Values.config | quote }}
