# promtool test rules deploy/monitoring/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a sound pipeline raises nothing, through a short burst of lag and the loss of one replica
    interval: 1m
    input_series:
      - {series: 'ironwake_info{pipeline="bank",command="capture",instance="c"}', values: 1x60}
      - {series: 'ironwake_info{pipeline="bank",command="apply",instance="a"}', values: 1x60}
      - {series: 'ironwake_info{pipeline="bank",command="apply",instance="b"}', values: 1x10 stale}
      - {series: 'ironwake_pipeline_partitions{pipeline="bank",instance="a"}', values: 2x60}
      - {series: 'ironwake_pipeline_partitions{pipeline="bank",instance="b"}', values: 2x10 stale}
      - {series: 'ironwake_apply_serving{pipeline="bank",partition="0",instance="a"}', values: 1x60}
      - {series: 'ironwake_apply_serving{pipeline="bank",partition="1",instance="a"}', values: 0x11 1x48}
      - {series: 'ironwake_apply_serving{pipeline="bank",partition="1",instance="b"}', values: 1x10 stale}
      - {series: 'ironwake_queue_up{pipeline="bank"}', values: 1x10 0 1x48}
      - {series: 'ironwake_target_up{pipeline="bank"}', values: 1x10 0 1x48}
      - {series: 'ironwake_capture_silence_seconds{pipeline="bank"}', values: 0x10 40 0x48}
      - {series: 'ironwake_capture_lag_seconds{pipeline="bank"}', values: 0+60x14 0x45}
      - {series: 'ironwake_apply_lag_seconds{pipeline="bank",partition="0"}', values: 0x10 90x3 1x45}
      - {series: 'ironwake_retention_used_ratio{pipeline="bank",partition="0"}', values: 0.4x60}
      - {series: 'ironwake_open_exceptions{pipeline="bank",mapping="accounts"}', values: 3x10 0x49}
      - {series: 'ironwake_spill_age_seconds{pipeline="bank",mapping="accounts"}', values: 0+60x60}
      - {series: 'ironwake_mapping_needs_load{pipeline="bank",mapping="accounts"}', values: 0x60}
      - {series: 'ironwake_in_doubt_units{pipeline="bank"}', values: 0x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m, exp_samples: []}

  - name: processes that vanish
    interval: 1m
    input_series:
      - {series: 'ironwake_info{pipeline="bank",command="run"}', values: 1x5 stale}
      - {series: 'ironwake_pipeline_partitions{pipeline="bank"}', values: 1x5 stale}
      - {series: 'ironwake_apply_serving{pipeline="bank",partition="0"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: IronwakeCaptureDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: critical}
            exp_annotations: {summary: No capture of bank answers.}
      - alertname: IronwakeApplyDown
        eval_time: 9m
        exp_alerts: &unserved
          - exp_labels: {pipeline: bank, severity: critical}
            exp_annotations: {summary: A partition of bank has no apply replica.}
      - alertname: IronwakeAbsent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No ironwake process is being scraped.}

  - name: a partition that no replica takes
    interval: 1m
    input_series:
      - {series: 'ironwake_pipeline_partitions{pipeline="bank"}', values: 2x5}
      - {series: 'ironwake_apply_serving{pipeline="bank",partition="0"}', values: 1x5}
      - {series: 'ironwake_apply_serving{pipeline="bank",partition="1"}', values: 0x5}
    alert_rule_test:
      - {alertname: IronwakeApplyDown, eval_time: 3m, exp_alerts: *unserved}

  - name: each trouble raises one alert, however many replicas see it
    interval: 1m
    input_series:
      - {series: 'ironwake_queue_up{pipeline="bank",instance="a"}', values: 0x20}
      - {series: 'ironwake_queue_up{pipeline="bank",instance="b"}', values: 1x20}
      - {series: 'ironwake_target_up{pipeline="bank"}', values: 0x20}
      - {series: 'ironwake_capture_silence_seconds{pipeline="bank",instance="a"}', values: 0+60x20}
      - {series: 'ironwake_capture_silence_seconds{pipeline="bank",instance="b"}', values: 0+60x20}
      - {series: 'ironwake_capture_lag_seconds{pipeline="bank"}', values: 1200x20}
      - {series: 'ironwake_apply_lag_seconds{pipeline="bank",partition="0",instance="a"}', values: 0x20}
      - {series: 'ironwake_apply_lag_seconds{pipeline="bank",partition="1",instance="b"}', values: 90x20}
      - {series: 'ironwake_retention_used_ratio{pipeline="bank",partition="1"}', values: 0.75x20}
      - {series: 'ironwake_open_exceptions{pipeline="bank",mapping="accounts",instance="a"}', values: 2x20}
      - {series: 'ironwake_open_exceptions{pipeline="bank",mapping="accounts",instance="b"}', values: 3x20}
      - {series: 'ironwake_spill_age_seconds{pipeline="bank",mapping="loans"}', values: 25200x20}
      - {series: 'ironwake_mapping_needs_load{pipeline="bank",mapping="loans"}', values: 1x20}
      - {series: 'ironwake_in_doubt_units{pipeline="bank"}', values: 2x20}
    alert_rule_test:
      - alertname: IronwakeQueueDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: critical}
            exp_annotations: {summary: "The queue of bank does not answer."}
      - alertname: IronwakeTargetDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: critical}
            exp_annotations: {summary: "The target of bank does not answer."}
      - alertname: IronwakeCaptureStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: critical}
            exp_annotations: {summary: "Capture of bank has been silent for 20m 0s."}
      - alertname: IronwakeCaptureLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: warning}
            exp_annotations: {summary: "Capture of bank is 20m 0s behind its logs."}
      - alertname: IronwakeApplyLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: warning}
            exp_annotations: {summary: "Apply of bank is 1m 30s behind its topic."}
      - alertname: IronwakeRetentionMargin
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: critical}
            exp_annotations: {summary: "bank has used 75% of its retention."}
      - alertname: IronwakeExceptionsOpen
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, mapping: accounts, severity: warning}
            exp_annotations: {summary: "accounts has 5 open exception(s)."}
      - alertname: IronwakeSpillOld
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, mapping: loans, severity: warning}
            exp_annotations: {summary: "loans has had changes in its spill for 7h 0m 0s."}
      - alertname: IronwakeNeedsLoad
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, mapping: loans, severity: critical}
            exp_annotations: {summary: "loans lacks changes, and needs a load."}
      - alertname: IronwakeUnitInDoubt
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: bank, severity: warning}
            exp_annotations: {summary: "bank has 2 unit(s) of work in doubt."}
