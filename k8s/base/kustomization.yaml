# Edges and writers. An overlay adds Redis, or says where it is.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - edge.yaml
  - writer.yaml
  - network-policies.yaml
# Their names carry a hash of their content, so a change here rolls the pods.
configMapGenerator:
  - name: tailrace-config
    files:
      - tailrace.toml
  - name: tailrace-settings
    literals:
      - TAILRACE_CONFIG=/etc/tailrace/tailrace.toml
      - TAILRACE_METRICS_BIND=0.0.0.0:9090
      - TAILRACE_WRITER=http://writer:8081
      - TAILRACE_DRAIN=30
