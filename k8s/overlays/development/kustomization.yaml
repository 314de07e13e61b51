# Small enough for a laptop's cluster: two edges, a writer and one Redis, reached by port-forward.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tailrace
resources:
  - ../../base
components:
  - ../../components/redis
replicas:
  - {name: edge, count: 2}
  - {name: writer, count: 1}
configMapGenerator:
  - name: tailrace-settings
    behavior: merge
    literals:
      - TAILRACE_DRAIN=5
patches:
  - target: {kind: Deployment|StatefulSet}
    patch: |-
      - op: replace
        path: /spec/template/spec/containers/0/resources/requests
        value: {cpu: 50m, memory: 128Mi}
