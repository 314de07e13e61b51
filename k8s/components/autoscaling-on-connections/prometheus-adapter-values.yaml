# Helm values for prometheus-adapter. The gauge has a series for each transport, which this adds up.
rules:
  custom:
    - seriesQuery: tailrace_connections{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>}) by (<<.GroupBy>>)
