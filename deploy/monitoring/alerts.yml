# docs/monitoring.md says what to do about each. The limits suit a pipeline that should be seconds behind.
# No rule names a job, so they work under any scrape configuration.
groups:
  - name: ironwake
    rules:
      # By what was scraped before, since a name that no longer resolves leaves no "up" to be 0.
      - alert: IronwakeCaptureDown
        expr: |
          count by (pipeline) (last_over_time(ironwake_info{command=~"capture|run"}[1d]))
          unless count by (pipeline) (ironwake_info{command=~"capture|run"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No capture of {{ $labels.pipeline }} answers."}

      - alert: IronwakeApplyDown
        expr: |
          max by (pipeline) (last_over_time(ironwake_pipeline_partitions[1d]))
          unless sum by (pipeline) (ironwake_apply_serving) >= max by (pipeline) (ironwake_pipeline_partitions)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A partition of {{ $labels.pipeline }} has no apply replica."}

      - alert: IronwakeAbsent
        expr: absent(ironwake_info)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No ironwake process is being scraped.}

      - alert: IronwakeQueueDown
        expr: min by (pipeline) (ironwake_queue_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The queue of {{ $labels.pipeline }} does not answer."}

      - alert: IronwakeTargetDown
        expr: min by (pipeline) (ironwake_target_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The target of {{ $labels.pipeline }} does not answer."}

      - alert: IronwakeCaptureStuck
        expr: max by (pipeline) (ironwake_capture_silence_seconds) > 60
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Capture of {{ $labels.pipeline }} has been silent for {{ $value | humanizeDuration }}."}

      - alert: IronwakeCaptureLag
        expr: max by (pipeline) (ironwake_capture_lag_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Capture of {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind its logs."}

      - alert: IronwakeApplyLag
        expr: max by (pipeline) (ironwake_apply_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Apply of {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind its topic."}

      - alert: IronwakeRetentionMargin
        expr: max by (pipeline) (ironwake_retention_used_ratio) > 0.5
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pipeline }} has used {{ $value | humanizePercentage }} of its retention."}

      - alert: IronwakeExceptionsOpen
        expr: sum by (pipeline, mapping) (ironwake_open_exceptions) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.mapping }} has {{ $value }} open exception(s)."}

      - alert: IronwakeSpillOld
        expr: max by (pipeline, mapping) (ironwake_spill_age_seconds) > 6 * 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.mapping }} has had changes in its spill for {{ $value | humanizeDuration }}."}

      - alert: IronwakeNeedsLoad
        expr: max by (pipeline, mapping) (ironwake_mapping_needs_load) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.mapping }} lacks changes, and needs a load."}

      - alert: IronwakeUnitInDoubt
        expr: max by (pipeline) (ironwake_in_doubt_units) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} has {{ $value }} unit(s) of work in doubt."}
