# The global hub on one machine, with Kafka, PostgreSQL and Grafana. See docs/deploy.md.
# Kafka has no TLS or login here, so every port is published on loopback alone.
name: fleetwire

x-fleetwire: &fleetwire
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s

x-password: &password ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}
x-grafana-password: &grafana-password ${GRAFANA_PASSWORD:?put GRAFANA_PASSWORD in .env}

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      retries: 12

  postgres:
    image: postgres:18
    restart: unless-stopped
    # Grafana's data source asks for TLS. This is the image's self-signed certificate.
    command:
      - --ssl=on
      - --ssl_cert_file=/etc/ssl/certs/ssl-cert-snakeoil.pem
      - --ssl_key_file=/etc/ssl/private/ssl-cert-snakeoil.key
    volumes: ["postgres:/var/lib/postgresql"]
    environment:
      POSTGRES_USER: fleetwire
      POSTGRES_PASSWORD: *password
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=fleetwire]
      interval: 3s
      retries: 20

  hub:
    <<: *fleetwire
    build: {context: ../.., dockerfile: deploy/Containerfile, target: full}
    command: [serve, "--kafka=kafka:19092", "--listen=0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      FLEETWIRE_DB: postgresql://fleetwire@postgres/fleetwire
      FLEETWIRE_TOKEN: ${FLEETWIRE_TOKEN:?put FLEETWIRE_TOKEN in .env}
      PGPASSWORD: *password
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python3, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 5s
      retries: 24

  exporter:
    <<: *fleetwire
    profiles: [exporter]
    build: {context: ../.., dockerfile: deploy/Containerfile, target: exporter}
    command: [export, "--hub=${HUB:-east}", "--kafka=kafka:19092", --kubeconfig=/kubeconfig]
    user: ${KUBECONFIG_OWNER:-1000}
    volumes: ["${HUB_KUBECONFIG:-./kubeconfig}:/kubeconfig:ro"]
    depends_on:
      kafka: {condition: service_healthy}

  grafana-role:
    image: postgres:18
    command: [psql, --host=postgres, --username=fleetwire, --file=/grafana-role.sql]
    volumes: ["./grafana-role.sql:/grafana-role.sql:ro"]
    environment:
      PGPASSWORD: *password
      GRAFANA_PASSWORD: *grafana-password
    depends_on:
      hub: {condition: service_healthy}  # which makes the views

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards/fleetwire:ro
    environment:
      GF_SECURITY_ADMIN_PASSWORD: *grafana-password
      FLEETWIRE_POSTGRES_ADDRESS: postgres:5432
      FLEETWIRE_POSTGRES_DATABASE: fleetwire
      FLEETWIRE_POSTGRES_PASSWORD: *grafana-password
    depends_on:
      grafana-role: {condition: service_completed_successfully}

volumes:
  kafka:
  postgres:
