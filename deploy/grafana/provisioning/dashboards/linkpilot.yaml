apiVersion: 1
providers:
  - name: linkpilot
    type: file
    options:
      path: /etc/grafana/dashboards
