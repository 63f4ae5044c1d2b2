# Each relay has its own volume and its own connection to the source.
replicaCount: 2

image:
  # Build it from deploy/Dockerfile and push it to your registry. Required.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The master, without the password: mysql://repl@db1:3306. Required.
source: ""

# An existing Secret with the keys source-password and admin-token. Required.
# All its keys appear under /run/secrets/binrelay, so it can hold certificates and account passwords too.
secretName: ""

# Further settings, as the text of binrelay.toml. The chart sets the data directory, both ports and the above.
config: |
  [retention]
  max_age = "7d"

# More variables for the container, such as those for an S3 archive.
extraEnv: []

persistence:
  size: 100Gi
  storageClassName: ""

service:
  type: ClusterIP
  port: 3307
  annotations: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

resources:
  requests: { cpu: 250m, memory: 384Mi }
  limits: { memory: 1Gi }

nodeSelector: {}
tolerations: []
# Empty spreads the relays over nodes where that is possible.
affinity: {}
