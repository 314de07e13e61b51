# Edges and writers. An overlay adds Redis, or says where it is.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - edge.yaml
  - writer.yaml
  - network-policies.yaml
configMapGenerator:
  # Running pods reload this one.
  - name: tailrace-config
    options: {disableNameSuffixHash: true}
    files:
      - tailrace.toml
  # Its name carries a hash of its content, so a change here rolls the pods.
  - name: tailrace-settings
    literals:
      - TAILRACE_CONFIG=/etc/tailrace/tailrace.toml
      - TAILRACE_SECRETS_DIR=/etc/tailrace-secrets
      - TAILRACE_METRICS_BIND=0.0.0.0:9090
      - TAILRACE_WRITER=http://writer:8081
      - TAILRACE_DRAIN=30
