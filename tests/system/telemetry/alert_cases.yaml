# For `promtool test rules`. Each case lists every alert that fires; series have a value a minute.
rule_files: [../../../deploy/monitoring/alerts.yaml]
tests:
  - name: a busy edge, just inside every threshold
    interval: 1m
    input_series:
      - {series: 'up{job="t",instance="e"}', values: 1x90}
      - {series: 'tailrace_connections{job="t",instance="e",transport="ws"}', values: 700x90}
      - {series: 'tailrace_connections{job="t",instance="e",transport="sse"}', values: 90x90}
      - {series: 'tailrace_connection_limit{job="t",instance="e"}', values: 1000x90}
      - {series: 'tailrace_open_fds{job="t",instance="e"}', values: 790x90}
      - {series: 'tailrace_max_fds{job="t",instance="e"}', values: 1000x90}
      - {series: 'tailrace_cpu_ratio{job="t",instance="e"}', values: 0.79x90}
      - {series: 'tailrace_redis_up{job="t",instance="e"}', values: 1x90}
      - {series: 'tailrace_redis_memory_used_bytes{job="t",instance="e"}', values: 790x90}
      - {series: 'tailrace_redis_memory_limit_bytes{job="t",instance="e"}', values: 1000x90}
      - {series: 'tailrace_subscribers_behind{job="t",instance="e"}', values: 39x90}
      - {series: 'tailrace_webhook_lag_seconds{job="t",instance="w",webhook="site"}', values: 299x90}
      - {series: 'tailrace_worker_restarts_total{job="t",instance="e"}', values: 3x90}
      - {series: 'tailrace_publishes_total{job="t",instance="e",result="stored"}', values: 0+1000x90}
      - {series: 'tailrace_publishes_total{job="t",instance="e",result="failed"}', values: 0+9x90}
      - {series: 'tailrace_refusals_total{job="t",instance="e",code="unauthorized"}', values: 0+100x90}
      - {series: 'tailrace_gaps_total{job="t",instance="e",reason="reset"}', values: 0+1x90}
      - {series: 'tailrace_gaps_total{job="t",instance="e",reason="trimmed"}', values: 0+100x90}
      - {series: 'tailrace_event_loop_lag_seconds_bucket{job="t",instance="e",le="0.05"}', values: 0+50x90}
      - {series: 'tailrace_event_loop_lag_seconds_bucket{job="t",instance="e",le="0.1"}', values: 0+100x90}
      - {series: 'tailrace_event_loop_lag_seconds_bucket{job="t",instance="e",le="+Inf"}', values: 0+100x90}
      - {series: 'tailrace_delivery_latency_seconds_bucket{job="t",instance="e",le="0.25"}', values: 0+50x90}
      - {series: 'tailrace_delivery_latency_seconds_bucket{job="t",instance="e",le="0.5"}', values: 0+100x90}
      - {series: 'tailrace_delivery_latency_seconds_bucket{job="t",instance="e",le="+Inf"}', values: 0+100x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 60m, exp_samples: []}
  - name: a drain, and a short failover
    interval: 1m
    input_series:
      - {series: 'tailrace_refusals_total{job="t",instance="e",code="busy"}', values: 0 0 500x10}
      - {series: 'tailrace_publishes_total{job="t",instance="e",result="stored"}', values: 0+100x10}
      - {series: 'tailrace_publishes_total{job="t",instance="e",result="failed"}', values: 0 0 50x10}
      - {series: 'tailrace_redis_up{job="t",instance="e"}', values: 1 1 0 1x10}
      - {series: 'up{job="t",instance="e"}', values: 1 1 1 0 1x10}
      - {series: 'tailrace_max_fds{job="t",instance="e"}', values: 1000x10}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 10m, exp_samples: []}
  - name: another program's target is down
    interval: 1m
    input_series:
      - {series: 'up{job="t",instance="e"}', values: 0x10}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 10m, exp_samples: []}
  - name: a young Redis grows quickly
    interval: 1m
    input_series:
      - {series: 'tailrace_redis_memory_used_bytes{job="t",instance="e"}', values: 0+10x40}
      - {series: 'tailrace_redis_memory_limit_bytes{job="t",instance="e"}', values: 1000x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 40m, exp_samples: []}
  - name: ConnectionsNearLimit
    interval: 1m
    input_series:
      - {series: 'tailrace_connections{job="t",instance="e",transport="ws"}', values: 500x10}
      - {series: 'tailrace_connections{job="t",instance="e",transport="sse"}', values: 310x10}
      - {series: 'tailrace_connection_limit{job="t",instance="e"}', values: 1000x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="TailraceConnectionsNearLimit"}', value: 1}]
  - name: FilesNearLimit
    interval: 1m
    input_series:
      - {series: 'tailrace_open_fds{job="t",instance="e"}', values: 810x10}
      - {series: 'tailrace_max_fds{job="t",instance="e"}', values: 1000x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="TailraceFilesNearLimit"}', value: 1}]
  - name: WorkerBusy
    interval: 1m
    input_series:
      - {series: 'tailrace_cpu_ratio{job="t",instance="e"}', values: 0.85x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="TailraceWorkerBusy"}', value: 1}]
  - name: EventLoopLagging
    interval: 1m
    input_series:
      - {series: 'tailrace_event_loop_lag_seconds_bucket{job="t",instance="e",le="0.1"}', values: 0+95x90}
      - {series: 'tailrace_event_loop_lag_seconds_bucket{job="t",instance="e",le="0.25"}', values: 0+100x90}
      - {series: 'tailrace_event_loop_lag_seconds_bucket{job="t",instance="e",le="+Inf"}', values: 0+100x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TailraceEventLoopLagging"}', value: 1}]
  - name: RedisMemoryHigh
    interval: 1m
    input_series:
      - {series: 'tailrace_redis_memory_used_bytes{job="t",instance="e"}', values: 810x10}
      - {series: 'tailrace_redis_memory_limit_bytes{job="t",instance="e"}', values: 1000x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="TailraceRedisMemoryHigh"}', value: 1}]
  - name: RedisFillingUp
    interval: 1m
    input_series:
      - {series: 'tailrace_redis_memory_used_bytes{job="t",instance="e"}', values: 550+2x30}
      - {series: 'tailrace_redis_memory_limit_bytes{job="t",instance="e"}', values: 1000x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TailraceRedisFillingUp"}', value: 1}]
  - name: RedisUnlimited
    interval: 1m
    input_series:
      - {series: 'tailrace_redis_memory_used_bytes{job="t",instance="e"}', values: 550+2x40}
      - {series: 'tailrace_redis_memory_limit_bytes{job="t",instance="e"}', values: 0x40}
      - {series: 'tailrace_redis_up{job="t",instance="e"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples: [{labels: '{alertname="TailraceRedisUnlimited"}', value: 1}]
  - name: ServerDown
    interval: 1m
    input_series:
      - {series: 'up{job="t",instance="e"}', values: 1 1 0x30}
      - {series: 'tailrace_max_fds{job="t",instance="e"}', values: 1000 1000 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TailraceServerDown"}', value: 1}]
  - name: WorkerDied
    interval: 1m
    input_series:
      - {series: 'tailrace_worker_restarts_total{job="t",instance="e"}', values: 0 0 0 1 1 1}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TailraceWorkerDied"}', value: 1}]
  - name: RedisDown
    interval: 1m
    input_series:
      - {series: 'tailrace_redis_up{job="t",instance="e"}', values: 0x40}
      - {series: 'tailrace_redis_memory_limit_bytes{job="t",instance="e"}', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="TailraceRedisDown"}', value: 1}]
  - name: PublishesFailing
    interval: 1m
    input_series:
      - {series: 'tailrace_publishes_total{job="t",instance="e",result="stored"}', values: 0+100x10}
      - {series: 'tailrace_publishes_total{job="t",instance="e",result="failed"}', values: 0+2x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="TailracePublishesFailing"}', value: 1}]
  - name: TurningClientsAway
    interval: 1m
    input_series:
      - {series: 'tailrace_refusals_total{job="t",instance="e",code="busy"}', values: 0+5x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="TailraceTurningClientsAway"}', value: 1}]
  - name: DeliverySlow
    interval: 1m
    input_series:
      - {series: 'tailrace_delivery_latency_seconds_bucket{job="t",instance="e",le="0.5"}', values: 0+95x90}
      - {series: 'tailrace_delivery_latency_seconds_bucket{job="t",instance="e",le="1.0"}', values: 0+100x90}
      - {series: 'tailrace_delivery_latency_seconds_bucket{job="t",instance="e",le="+Inf"}', values: 0+100x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TailraceDeliverySlow"}', value: 1}]
  - name: SubscribersBehind
    interval: 1m
    input_series:
      - {series: 'tailrace_subscribers_behind{job="t",instance="e"}', values: 60x20}
      - {series: 'tailrace_connections{job="t",instance="e",transport="ws"}', values: 1000x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="TailraceSubscribersBehind"}', value: 1}]
  - name: HistoryLost
    interval: 1m
    input_series:
      - {series: 'tailrace_gaps_total{job="t",instance="e",reason="reset"}', values: 0 0 0 300 300 300}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="TailraceHistoryLost"}', value: 1}]
  - name: WebhookLagging, once for all writers, although no request fails
    interval: 1m
    input_series:
      - {series: 'tailrace_webhook_lag_seconds{job="t",instance="w1",webhook="site"}', values: 0+60x20}
      - {series: 'tailrace_webhook_lag_seconds{job="t",instance="w2",webhook="site"}', values: 1+60x20}
      - {series: 'tailrace_webhook_lag_seconds{job="t",instance="w1",webhook="search"}', values: 0x20}
      - {series: 'tailrace_webhook_failures_total{job="t",instance="w1",webhook="site"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, webhook) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="TailraceWebhookLagging",webhook="site"}', value: 1}]
  - name: ConfigsDiffer, only for longer than a rollout, and until the last server has the file
    interval: 1m
    input_series:
      - {series: 'tailrace_config_digest{job="edge",instance="e"}', values: 281474976710655x40}
      - {series: 'tailrace_config_digest{job="writer",instance="w"}', values: 281474976710654x20 281474976710655x19}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="TailraceConfigsDiffer"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples: []
  - name: ConfigsDiffer, between one server's workers
    interval: 1m
    input_series:
      - {series: 'tailrace_config_digest{job="t",instance="e"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="TailraceConfigsDiffer"}', value: 1}]
  - name: ReloadFailing, until the file is mended
    interval: 1m
    input_series:
      - {series: 'tailrace_config_reload_failing{job="t",instance="e"}', values: 0 1x9 0x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{alertname="TailraceReloadFailing"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
