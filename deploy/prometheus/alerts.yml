groups:
  - name: linkpilot-alerts
    rules:
      # Both outage alerts wait for a budget so large that chance cannot explain the excess:
      # twice a budget of 30 NACKs is 5 standard deviations above it, and 1.2 × 1,000 is 3 above
      # the promised 1.1 × 1,000.
      - alert: LinkpilotOutageBurningFast
        expr: |
          cell_profile:linkpilot_outage_burn:ratio_rate5m > 2
            and cell_profile:linkpilot_nack_budget:rate5m * 300 > 30
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Outage of {{ $labels.profile }} in cell "{{ $labels.cell }}" is over twice its target.
          action: Find the links with `linkpilot top`. If they are not unreachable, check for overridden advice and late feedback.

      - alert: LinkpilotOutageBurningSlowly
        expr: |
          cell_profile:linkpilot_outage_burn:ratio_rate1h > 1.2
            and cell_profile:linkpilot_outage_burn:ratio_rate5m > 1.1
            and cell_profile:linkpilot_nack_budget:rate1h * 3600 > 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Outage of {{ $labels.profile }} in cell "{{ $labels.cell }}" was 20% over its target for an hour.
          action: Run `linkpilot links explain` on the worst links, and check that outcomes name the arm that was really used.

      - alert: LinkpilotTargetUnreachable
        expr: |
          sum by (cell, profile) (linkpilot_links_target_unreachable)
            / sum by (cell, profile) (linkpilot_links) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No arm keeps the target on over a tenth of the links of {{ $labels.profile }} in cell "{{ $labels.cell }}".
          action: Look for poor coverage or interference. Else allow lower rates, or raise max_outage.

      - alert: LinkpilotFeedbackSilent
        expr: |
          sum by (cell, profile) (rate(linkpilot_decisions_total[5m])) > 0
            unless cell_profile:linkpilot_transmissions:rate5m > 0
            unless sum by (cell, profile) (rate(linkpilot_losses_total[5m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Cell "{{ $labels.cell }}" asks {{ $labels.profile }} for decisions and reports no outcomes.
          action: Check the controller's feedback path, and whether its rows are being rejected or skipped.

      - alert: LinkpilotRowsRejected
        expr: sum by (cell, profile, reason) (rate(linkpilot_rejected_rows_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Cell "{{ $labels.cell }}" keeps sending {{ $labels.profile }} rows with a bad {{ $labels.reason }}.
          action: Fix the controller. Each reply names the rejected rows and the reason.

      - alert: LinkpilotSlowReplies
        expr: instance:linkpilot_reply_seconds:p99_rate5m > 0.005
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: One reply in a hundred from {{ $labels.instance }} takes over 5 ms.
          action: Give the server a core of its own, send fewer links in a step, or spread cells over more servers.

      - alert: LinkpilotCheckpointStale
        expr: linkpilot_checkpoint_age_seconds > 30
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A crash of {{ $labels.instance }} would lose over 30 s of learning.
          action: Read the server's log, and check the space and speed of its disk or of Valkey. Do not restart it meanwhile.

      - alert: LinkpilotStoreDown
        expr: linkpilot_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store. It decides from memory, and refuses administration."
          action: Free disk space, or bring Valkey back. The server catches up by itself.

      - alert: LinkpilotInstanceDown
        expr: up{job="linkpilot"} == 0 or absent(up{job="linkpilot"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot reach {{ or $labels.instance "any server" }}.
          action: Run `linkpilot health`. If that answers, check the scrape's address, token and certificate; if not, read the server's log and restart it.
