apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
configMapGenerator:
  - name: tailrace-settings
    behavior: merge
    literals:
      # Where the ingress controller's connections come from. Narrow it to your pod network.
      - TAILRACE_TRUSTED_PROXY=10.0.0.0/8
