# Sums are over instances, since a cell can move between servers.
groups:
  - name: linkpilot-rules
    rules:
      - record: cell_profile:linkpilot_transmissions:rate5m
        expr: sum by (cell, profile) (rate(linkpilot_transmissions_total[5m]))

      - record: cell_profile:linkpilot_nacks:rate5m
        expr: sum by (cell, profile) (rate(linkpilot_transmissions_total{result="nack"}[5m]))

      - record: cell_profile:linkpilot_nacks:rate1h
        expr: sum by (cell, profile) (rate(linkpilot_transmissions_total{result="nack"}[1h]))

      # The budget is the NACKs per second that max_outage allows.
      - record: cell_profile:linkpilot_nack_budget:rate5m
        expr: |
          cell_profile:linkpilot_transmissions:rate5m
            * max by (cell, profile) (linkpilot_outage_target_ratio)

      - record: cell_profile:linkpilot_nack_budget:rate1h
        expr: |
          sum by (cell, profile) (rate(linkpilot_transmissions_total[1h]))
            * max by (cell, profile) (linkpilot_outage_target_ratio)

      # 1 spends the budget exactly. Absent without transmissions.
      - record: cell_profile:linkpilot_outage_burn:ratio_rate5m
        expr: cell_profile:linkpilot_nacks:rate5m / (cell_profile:linkpilot_nack_budget:rate5m > 0)

      - record: cell_profile:linkpilot_outage_burn:ratio_rate1h
        expr: cell_profile:linkpilot_nacks:rate1h / (cell_profile:linkpilot_nack_budget:rate1h > 0)

      - record: instance:linkpilot_reply_seconds:p99_rate5m
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (
            rate(linkpilot_request_duration_seconds_bucket{method=~"Step|StepStream|Decide|Report"}[5m])
          )) >= 0
