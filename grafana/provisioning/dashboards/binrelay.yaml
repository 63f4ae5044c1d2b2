apiVersion: 1
providers:
  - name: binrelay
    type: file
    options:
      path: /etc/grafana/dashboards
