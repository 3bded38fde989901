# The whole pipeline on one machine, fed by the simulated shop. See docs/deployment.md.
name: nextclick

x-nextclick: &nextclick
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    NEXTCLICK_BROKER: kafka:19092
    NEXTCLICK_STORE: /var/lib/nextclick
    NEXTCLICK_HTTP__HOST: 0.0.0.0
    NEXTCLICK_HTTP__TOKEN: ${NEXTCLICK_HTTP__TOKEN:?set it to a random secret}
    NEXTCLICK_ERASURE_KEY: ${NEXTCLICK_ERASURE_KEY:?set it to a random secret}
  depends_on:
    kafka: {condition: service_healthy}

x-worker: &worker
  <<: *nextclick
  restart: unless-stopped
  stop_grace_period: 35s
  volumes: ["store:/var/lib/nextclick"]

services:
  kafka:
    image: apache/kafka:4.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 30s
      start_period: 2m

  server:
    <<: *worker
    command: [serve]
    ports: ["127.0.0.1:6066:6066"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import sys, urllib.request; urllib.request.urlopen(sys.argv[1])
        - http://127.0.0.1:6066/health/ready
      interval: 5s
      start_period: 5m

  # Without a published port, so `--scale more-servers=3` works. Servers forward to each other.
  more-servers:
    <<: *worker
    command: [serve]

  trainer:
    <<: *worker
    command: [train]

  replay:
    <<: *nextclick
    command: [replay, --rate, "200", --limit, "1000000"]
    depends_on:
      server: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.3.3
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/nextclick.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/nextclick.yaml:ro
      - ../helm/monitoring/dashboard.json:/etc/grafana/dashboards/nextclick.json:ro
    environment:
      # Anyone on this machine may look, and there is no admin with a well-known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/nextclick.json

volumes:
  kafka:
  store:
  prometheus:
