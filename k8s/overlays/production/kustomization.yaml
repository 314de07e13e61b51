# With three Redis under Sentinel, which need three nodes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tailrace
resources:
  - ../../base
components:
  - ../../components/redis
  - ../../components/sentinel
  - ../../components/ingress
  - ../../components/autoscaling
  # With a metrics adapter: kustomize edit add component ../../components/autoscaling-on-connections
