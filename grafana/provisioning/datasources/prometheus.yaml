apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    # Grafana takes this from its environment.
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      timeInterval: 15s
