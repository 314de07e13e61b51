# Turns the redis component, which must come first, into a primary and two replicas, each with a Sentinel.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - members.yaml
patches:
  - path: replicated.yaml
configMapGenerator:
  - name: redis
    behavior: merge
    files:
      - join.sh
      - sentinel.conf
      - start-sentinel.sh
  - name: tailrace-settings
    behavior: merge
    literals:
      - TAILRACE_REDIS=redis+sentinel://redis-0:26379,redis-1:26379,redis-2:26379/tailrace
      # With 2, every write would fail while any one Redis is away.
      - TAILRACE_WAIT_REPLICAS=1
