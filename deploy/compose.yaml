# A server, a simulated client, Prometheus and Grafana:
#
#   docker compose -f deploy/compose.yaml up      then open http://localhost:3000
#
# Nothing here has a password or TLS, so every port is published on loopback alone.
name: linkpilot

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-built: &built
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/Dockerfile

services:
  server:
    <<: *built
    environment:
      LINKPILOT_INSECURE: "true"
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["state:/var/lib/linkpilot"]
    stop_grace_period: 45s  # for the last checkpoint

  sim:
    <<: *built
    command: >-
      sim --server server:50051 --metrics 0.0.0.0:9465 --forever --name sim
      --channel rician --links 8 --cell cell-a --cell cell-b
      --policy tracker --policy param-ucb-m
    healthcheck:
      disable: true
    depends_on:
      server:
        condition: service_healthy

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.1
    environment:
      # Anyone on this machine may look. There is no account, and so no password.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SERVER_ENFORCE_DOMAIN: "true"  # or a web page could reach it by rebinding its own name
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/linkpilot.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  prometheus:
  grafana:
