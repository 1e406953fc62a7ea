# Postgres, NATS, evenkeel and a demo fleet, on 127.0.0.1 only. The passwords suit a demo alone.
#
#   docker compose up                       the dashboard is at http://127.0.0.1:7480
#   docker compose exec evenkeel evenkeel status
#   docker compose --profile grafana up     adds Grafana at http://127.0.0.1:3000

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: evenkeel
      POSTGRES_PASSWORD: evenkeel
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql
      - ./packaging/grafana/role.sql:/docker-entrypoint-initdb.d/grafana.sql:ro
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, evenkeel]
      interval: 2s
      retries: 30
    restart: unless-stopped

  nats:
    image: nats:2.12-alpine
    command: [--jetstream, --store_dir, /data, --http_port, "8222"]
    ports: ["127.0.0.1:4222:4222"]
    volumes: [nats:/data]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  evenkeel:
    build: .
    command: [serve]
    environment:
      DATABASE_URL: postgres://evenkeel:evenkeel@postgres:5432/evenkeel
      NATS_URL: nats://nats:4222
      EVENKEEL_HTTP: 0.0.0.0:7480
      EVENKEEL_ALLOW_HOST: evenkeel
    ports: ["127.0.0.1:7480:7480"]
    depends_on:
      postgres: {condition: service_healthy}
      nats: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:7480/readyz"]
      interval: 2s
      retries: 30
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  demo:
    build: .
    command: [demo, --cluster, default]
    environment:
      NATS_URL: nats://nats:4222
    depends_on:
      evenkeel: {condition: service_healthy}
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  grafana:
    profiles: [grafana]
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/evenkeel.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./packaging/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/evenkeel.yaml:ro
      - ./packaging/grafana/provider.yaml:/etc/grafana/provisioning/dashboards/evenkeel.yaml:ro
      - ./packaging/grafana/dashboard.json:/etc/grafana/dashboards/evenkeel.json:ro
    depends_on:
      evenkeel: {condition: service_healthy}
    restart: unless-stopped

volumes:
  postgres:
  nats:
