# promtool test rules deploy/prometheus/alerts_test.yml
# Each test has a case that must fire beside ones that must not.
rule_files: [rules.yml, alerts.yml]
evaluation_interval: 1m

tests:
  - name: outage
    interval: 1m
    input_series:
      - series: linkpilot_transmissions_total{cell="fast", profile="p", result="ack"}
        values: 0+700x20 14000+950x70
      - series: linkpilot_transmissions_total{cell="fast", profile="p", result="nack"}
        values: 0+300x20 6000+50x70
      - series: linkpilot_transmissions_total{cell="slow", profile="p", result="ack"}
        values: 0+870x90
      - series: linkpilot_transmissions_total{cell="slow", profile="p", result="nack"}
        values: 0+130x90
      - series: linkpilot_transmissions_total{cell="kept", profile="p", result="ack"}
        values: 0+890x90
      - series: linkpilot_transmissions_total{cell="kept", profile="p", result="nack"}
        values: 0+110x90
      - series: linkpilot_transmissions_total{cell="sparse", profile="p", result="ack"}
        values: 0+2x90
      - series: linkpilot_transmissions_total{cell="sparse", profile="p", result="nack"}
        values: 0+1x90
      - {series: 'linkpilot_outage_target_ratio{cell="fast", profile="p"}', values: 0.1x90}
      - {series: 'linkpilot_outage_target_ratio{cell="slow", profile="p"}', values: 0.1x90}
      - {series: 'linkpilot_outage_target_ratio{cell="kept", profile="p"}', values: 0.1x90}
      - {series: 'linkpilot_outage_target_ratio{cell="sparse", profile="p"}', values: 0.1x90}
    alert_rule_test:
      - alertname: LinkpilotOutageBurningFast
        eval_time: 10m
        exp_alerts:
          - exp_labels: {cell: fast, profile: p, severity: critical}
            exp_annotations:
              summary: Outage of p in cell "fast" is over twice its target.
              action: Find the links with `linkpilot top`. If they are not unreachable, check for overridden advice and late feedback.
      - alertname: LinkpilotOutageBurningFast
        eval_time: 30m
      # By now "fast" has recovered, though its last hour is still over budget.
      - alertname: LinkpilotOutageBurningSlowly
        eval_time: 50m
        exp_alerts:
          - exp_labels: {cell: slow, profile: p, severity: warning}
            exp_annotations:
              summary: Outage of p in cell "slow" was 20% over its target for an hour.
              action: Run `linkpilot links explain` on the worst links, and check that outcomes name the arm that was really used.

  - name: unreachable target
    interval: 1m
    input_series:
      - {series: 'linkpilot_links{cell="edge", profile="p"}', values: 20x15}
      - {series: 'linkpilot_links_target_unreachable{cell="edge", profile="p"}', values: 5x15}
      - {series: 'linkpilot_links{cell="fine", profile="p"}', values: 20x15}
      - {series: 'linkpilot_links_target_unreachable{cell="fine", profile="p"}', values: 1x15}
      - {series: 'linkpilot_links{cell="empty", profile="p"}', values: 0x15}
      - {series: 'linkpilot_links_target_unreachable{cell="empty", profile="p"}', values: 0x15}
    alert_rule_test:
      - alertname: LinkpilotTargetUnreachable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cell: edge, profile: p, severity: warning}
            exp_annotations:
              summary: No arm keeps the target on over a tenth of the links of p in cell "edge".
              action: Look for poor coverage or interference. Else allow lower rates, or raise max_outage.

  - name: feedback
    interval: 1m
    input_series:
      - {series: 'linkpilot_decisions_total{cell="silent", profile="p"}', values: 0+100x20}
      - series: linkpilot_transmissions_total{cell="silent", profile="p", result="ack"}
        values: 0+100x3 300x17
      - series: linkpilot_rejected_rows_total{cell="silent", profile="p", reason="arm"}
        values: 0x3 100+100x17
      - {series: 'linkpilot_decisions_total{cell="acks", profile="p"}', values: 0+100x20}
      - series: linkpilot_transmissions_total{cell="acks", profile="p", result="ack"}
        values: 0+100x20
      - series: linkpilot_rejected_rows_total{cell="acks", profile="p", reason="arm"}
        values: 0x3 1x17
      - {series: 'linkpilot_decisions_total{cell="losses", profile="p"}', values: 0+100x20}
      - {series: 'linkpilot_losses_total{cell="losses", profile="p"}', values: 0+100x20}
      - {series: 'linkpilot_decisions_total{cell="idle", profile="p"}', values: 100x20}
    alert_rule_test:
      - alertname: LinkpilotFeedbackSilent
        eval_time: 16m
        exp_alerts:
          - exp_labels: {cell: silent, profile: p, severity: warning}
            exp_annotations:
              summary: Cell "silent" asks p for decisions and reports no outcomes.
              action: Check the controller's feedback path, and whether its rows are being rejected or skipped.
      - alertname: LinkpilotRowsRejected
        eval_time: 16m
        exp_alerts:
          - exp_labels: {cell: silent, profile: p, reason: arm, severity: warning}
            exp_annotations:
              summary: Cell "silent" keeps sending p rows with a bad arm.
              action: Fix the controller. Each reply names the rejected rows and the reason.

  - name: slow replies, which slow administration is not
    interval: 1m
    input_series:
      - series: linkpilot_request_duration_seconds_bucket{instance="a", method="StepStream", le="0.005"}
        values: 0+950x10
      - series: linkpilot_request_duration_seconds_bucket{instance="a", method="StepStream", le="0.01"}
        values: 0+1000x10
      - series: linkpilot_request_duration_seconds_bucket{instance="a", method="StepStream", le="+Inf"}
        values: 0+1000x10
      - series: linkpilot_request_duration_seconds_bucket{instance="b", method="ListLinks", le="0.005"}
        values: 0x10
      - series: linkpilot_request_duration_seconds_bucket{instance="b", method="ListLinks", le="0.01"}
        values: 0+60x10
      - series: linkpilot_request_duration_seconds_bucket{instance="b", method="ListLinks", le="+Inf"}
        values: 0+60x10
    alert_rule_test:
      - alertname: LinkpilotSlowReplies
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: One reply in a hundred from a takes over 5 ms.
              action: Give the server a core of its own, send fewer links in a step, or spread cells over more servers.

  - name: store
    interval: 1m
    input_series:
      - {series: 'linkpilot_checkpoint_age_seconds{instance="a"}', values: 2+60x5}
      - {series: 'linkpilot_store_up{instance="a"}', values: 1 0x4}
      - {series: 'linkpilot_checkpoint_age_seconds{instance="b"}', values: 2 2 2 40 2 2}
      - {series: 'linkpilot_store_up{instance="b"}', values: 1 1 1 0 1 1}
    alert_rule_test:
      - alertname: LinkpilotCheckpointStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A crash of a would lose over 30 s of learning.
              action: Read the server's log, and check the space and speed of its disk or of Valkey. Do not restart it meanwhile.
      - alertname: LinkpilotStoreDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: a cannot write to its store. It decides from memory, and refuses administration.
              action: Free disk space, or bring Valkey back. The server catches up by itself.

  - name: a server is down, and later none is known at all
    interval: 1m
    input_series:
      - {series: 'up{job="linkpilot", instance="a"}', values: 1 0 0 0 stale}
      - {series: 'up{job="linkpilot", instance="b"}', values: 1 1 1 1 stale}
      - {series: 'up{job="linkpilot-sim", instance="c"}', values: 0x10}
    alert_rule_test:
      - alertname: LinkpilotInstanceDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: linkpilot, instance: a, severity: critical}
            exp_annotations:
              summary: Prometheus cannot reach a.
              action: &check Run `linkpilot health`. If that answers, check the scrape's address, token and certificate; if not, read the server's log and restart it.
      - alertname: LinkpilotInstanceDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: linkpilot, severity: critical}
            exp_annotations:
              summary: Prometheus cannot reach any server.
              action: *check
