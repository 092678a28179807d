global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yml
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard find the servers by this job's name.
  - job_name: linkpilot
    static_configs:
      - targets: ["server:9464"]
  - job_name: linkpilot-sim
    static_configs:
      - targets: ["sim:9465"]
