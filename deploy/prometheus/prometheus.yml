global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alert for a process that is down relies on this job name.
  - job_name: binrelay
    # Off loopback, /metrics needs the admin token. Give every relay the same one (admin.token_file).
    authorization:
      credentials_file: /run/secrets/binrelay-admin-token
    static_configs:
      - targets: ["relay:9307"]
