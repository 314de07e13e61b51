# Production, on a Redis that you run or rent. docs/run/redis.md says what it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tailrace
resources:
  - ../../base
components:
  - ../../components/ingress
  - ../../components/autoscaling
  # With a metrics adapter: kustomize edit add component ../../components/autoscaling-on-connections
configMapGenerator:
  - name: tailrace-settings
    behavior: merge
    literals:
      # The password belongs in the Secret.
      - TAILRACE_REDIS=redis://redis.example.com:6379
