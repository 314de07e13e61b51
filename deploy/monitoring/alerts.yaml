# Prometheus alert rules. docs/run/operations.md says what to do about each.
# They depend on no job's name, and need a scrape at least every 30 seconds.
groups:
  - name: tailrace-running-out
    rules:
      - alert: TailraceConnectionsNearLimit
        expr: sum without (transport) (tailrace_connections) / tailrace_connection_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of the connections that it may."
      - alert: TailraceFilesNearLimit
        expr: tailrace_open_fds / tailrace_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its file limit."
      - alert: TailraceWorkerBusy
        expr: avg_over_time(tailrace_cpu_ratio[5m]) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.instance }} uses {{ $value | humanizePercentage }} of a core."
      - alert: TailraceEventLoopLagging
        expr: histogram_quantile(0.99, rate(tailrace_event_loop_lag_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Work on {{ $labels.instance }} waits {{ $value | humanizeDuration }} for its turn (p99)."
      - alert: TailraceRedisMemoryHigh
        expr: max by (job, namespace) (tailrace_redis_memory_used_bytes / (tailrace_redis_memory_limit_bytes > 0)) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis has used {{ $value | humanizePercentage }} of maxmemory."
      - alert: TailraceRedisFillingUp
        # Only past a half, since every new Redis grows quickly at first.
        expr: |
          max by (job, namespace) (
            predict_linear(tailrace_redis_memory_used_bytes[1h], 4 * 3600) > (tailrace_redis_memory_limit_bytes > 0)
            and tailrace_redis_memory_used_bytes > tailrace_redis_memory_limit_bytes / 2
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "At the last hour's pace, Redis is full within four hours."
      - alert: TailraceRedisUnlimited
        expr: max by (job, namespace) (tailrace_redis_memory_limit_bytes == 0 and tailrace_redis_up == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Redis has no maxmemory, so nothing can warn before it runs out."

  - name: tailrace-failing
    rules:
      - alert: TailraceServerDown
        expr: up == 0 and on (job, instance) last_over_time(tailrace_max_fds[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: TailraceWorkerDied
        expr: increase(tailrace_worker_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.instance }} died and was replaced."
      - alert: TailraceRedisDown
        expr: count by (job, namespace) (tailrace_redis_up == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} servers cannot reach a Redis primary."
      - alert: TailracePublishesFailing
        expr: |
          sum by (job, namespace) (rate(tailrace_publishes_total{result="failed"}[2m]))
            / sum by (job, namespace) (rate(tailrace_publishes_total[2m])) > 0.01
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of publishes fail."
      - alert: TailraceTurningClientsAway
        # A draining edge turns clients away too, but not for this long.
        expr: rate(tailrace_refusals_total{code="busy"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} tells {{ $value | humanize }} clients a second that it is busy."
      - alert: TailraceDeliverySlow
        expr: histogram_quantile(0.99, rate(tailrace_delivery_latency_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Messages take {{ $value | humanizeDuration }} to go out on {{ $labels.instance }} (p99)."
      - alert: TailraceSubscribersBehind
        expr: (tailrace_subscribers_behind > 10) / sum without (transport) (tailrace_connections) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the clients of {{ $labels.instance }} cannot keep up."
      - alert: TailraceHistoryLost
        # One client with a stale cursor causes a reset too.
        expr: sum by (job, namespace) (increase(tailrace_gaps_total{reason="reset"}[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} subscribers were told that Redis has lost their position."
      - alert: TailraceWebhookLagging
        # Every writer measures the lag in Redis, so it also grows while no writer serves the webhook.
        expr: max by (job, namespace, webhook) (tailrace_webhook_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} is {{ $value | humanizeDuration }} behind."
      - alert: TailraceConfigsDiffer
        # By namespace alone, since edges and writers may be two jobs. Add a label that tells your installations apart.
        expr: max by (namespace) (tailrace_config_digest) != min by (namespace) (tailrace_config_digest) or min by (namespace) (tailrace_config_digest) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The edges and writers do not all have the same config."
      - alert: TailraceReloadFailing
        expr: tailrace_config_reload_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused a changed config or secret, and keeps the earlier one."
