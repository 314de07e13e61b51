# Adds connections to the autoscaling component, which must come first. It needs a metrics adapter:
# while a metric is missing, an autoscaler never scales down.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: HorizontalPodAutoscaler, name: edge}
    patch: |-
      - op: add
        path: /spec/metrics/-
        value:
          type: Pods
          pods:
            metric: {name: tailrace_connections}
            target: {type: AverageValue, averageValue: "15000"}
