# One Redis on a volume.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - redis.yaml
configMapGenerator:
  - name: redis
    files:
      - redis.conf
      - start-redis.sh
  - name: tailrace-settings
    behavior: merge
    literals:
      - TAILRACE_REDIS=redis://redis:6379
