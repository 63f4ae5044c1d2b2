# A master, a relay, a replica, Prometheus and Grafana, published on this machine's loopback only.
#
#   export DB_PASSWORD=$(openssl rand -hex 12) ADMIN_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose/compose.yaml up --build
name: binrelay

x-mariadb: &mariadb
  image: mariadb:10.11
  healthcheck:
    test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
    interval: 5s
    start_period: 60s

x-mariadb-environment: &mariadb-environment
  MARIADB_ROOT_PASSWORD: ${DB_PASSWORD:?choose a password for the databases}
  MARIADB_REPLICATION_USER: repl
  MARIADB_REPLICATION_PASSWORD: ${DB_PASSWORD}

services:
  master:
    <<: *mariadb
    command: [--server-id=1, --log-bin=binlog, --binlog-format=ROW]
    environment: *mariadb-environment
    ports: ["127.0.0.1:3306:3306"]
    volumes:
      - master:/var/lib/mysql
      - ./grants.sql:/docker-entrypoint-initdb.d/grants.sql:ro

  relay:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    environment:
      BINRELAY_SOURCE: mysql://repl@master:3306
      BINRELAY_SOURCE_PASSWORD: ${DB_PASSWORD}
      BINRELAY_ADMIN_TOKEN: ${ADMIN_TOKEN:?choose a token for the admin port}
      BINRELAY_RETENTION_MAX_AGE: 7d
    ports: ["127.0.0.1:3307:3307", "127.0.0.1:9307:9307"]
    volumes: ["relay:/var/lib/binrelay"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    depends_on:
      master: { condition: service_healthy }

  replica:
    <<: *mariadb
    command: [--server-id=2, --report-host=replica, --relay-log=relay, --read-only]
    environment:
      <<: *mariadb-environment
      MARIADB_MASTER_HOST: relay
      MARIADB_MASTER_PORT: 3307
    ports: ["127.0.0.1:3308:3306"]
    volumes: ["replica:/var/lib/mysql"]
    depends_on:
      relay: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v2.53.4
    ports: ["127.0.0.1:9090:9090"]
    secrets: [binrelay-admin-token]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${DB_PASSWORD}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/binrelay.json
      PROMETHEUS_URL: http://prometheus:9090
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../grafana/dashboards:/etc/grafana/dashboards:ro

secrets:
  binrelay-admin-token: { environment: ADMIN_TOKEN }

volumes:
  master:
  relay:
  replica:
  prometheus:
