{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "binrelay.name" . }}
  labels:
    {{- include "binrelay.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # Makes job="binrelay", as the alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "binrelay.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  endpoints:
    - port: admin
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: { name: {{ .Values.secretName | quote }}, key: admin-token }
{{- end }}
