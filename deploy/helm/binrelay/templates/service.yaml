# What replicas connect to.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "binrelay.name" . }}
  labels: {{- include "binrelay.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "binrelay.selector" . | nindent 4 }}
  ports:
    - { name: mysql, port: {{ .Values.service.port }}, targetPort: mysql }
---
# A name for each relay. The admin port is only here, so that a load balancer never publishes it.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "binrelay.name" . }}-pods
  labels:
    {{- include "binrelay.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "binrelay.selector" . | nindent 4 }}
  ports:
    - { name: mysql, port: 3307, targetPort: mysql }
    - { name: admin, port: 9307, targetPort: admin }
