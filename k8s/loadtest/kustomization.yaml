# Distributed locust, beside a running overlay. docs/run/load-testing.md has the options.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tailrace
resources:
  - locust.yaml
configMapGenerator:
  - name: locust
    literals:
      - LOCUST_USERS=2000
      - LOCUST_SPAWN_RATE=100
      - LOCUST_RUN_TIME=5m
      - LOCUST_EXPECT_WORKERS=4  # also the workers' parallelism
      - TAILRACE_EDGES=http://edge:8080
      - TAILRACE_WRITER=http://writer:8081
replacements:
  - source: {kind: ConfigMap, name: locust, fieldPath: data.LOCUST_EXPECT_WORKERS}
    targets:
      - select: {kind: Job, name: locust-worker}
        fieldPaths: [spec.parallelism]
