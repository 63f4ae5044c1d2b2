apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "binrelay.name" . }}
  labels: {{- include "binrelay.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "binrelay.name" . }}-pods
  replicas: {{ .Values.replicaCount }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "binrelay.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "binrelay.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      # A Service named binrelay would otherwise add BINRELAY_* variables, which look like settings.
      enableServiceLinks: false
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # The default would make every stored file readable by the group at each start.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: binrelay
          image: "{{ required "Set image.repository to where you pushed the image built from deploy/Dockerfile." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/binrelay/binrelay.toml]
          env:
            - name: BINRELAY_SOURCE
              value: {{ required "Set source to the master's URL, such as mysql://repl@db1:3306." .Values.source | quote }}
            - { name: BINRELAY_SOURCE_PASSWORD_FILE, value: /run/secrets/binrelay/source-password }
            - { name: BINRELAY_ADMIN_TOKEN_FILE, value: /run/secrets/binrelay/admin-token }
            - { name: BINRELAY_DATA_DIR, value: /var/lib/binrelay/data }
            - { name: BINRELAY_LISTEN, value: "0.0.0.0:3307" }
            - { name: BINRELAY_ADMIN, value: "0.0.0.0:9307" }
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: mysql, containerPort: 3307 }
            - { name: admin, containerPort: 9307 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/binrelay }
            - { name: config, mountPath: /etc/binrelay, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/binrelay, readOnly: true }
      volumes:
        - name: config
          configMap: { name: {{ include "binrelay.name" . }} }
        - name: secrets
          secret:
            secretName: {{ required "Set secretName to a Secret with the keys source-password and admin-token." .Values.secretName | quote }}
            defaultMode: 0440
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "binrelay.selector" . | nindent 20 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.persistence.size | quote }} }
