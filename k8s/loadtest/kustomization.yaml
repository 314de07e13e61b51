# Distributed locust, beside a running overlay. docs/run/load-testing.md explains the test.
#
#   docker build -t REGISTRY/tailrace-load:1 --target load . && docker push REGISTRY/tailrace-load:1
#   (cd k8s/loadtest && kustomize edit set image tailrace-load=REGISTRY/tailrace-load:1)
#   kubectl apply -k k8s/loadtest
#   kubectl -n tailrace logs --follow job/locust-master --pod-running-timeout 5m    # ends with the verdict
#   kubectl delete -k k8s/loadtest                                                  # before the next run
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
