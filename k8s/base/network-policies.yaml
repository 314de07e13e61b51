# Nothing reaches a Tailrace pod unless a policy allows it. Outgoing traffic is free, because filters, webhooks,
# keys, telemetry and your own Redis may be anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: closed-by-default
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tailrace}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: edge
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
  ingress:
    - ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: writer
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: writer}
  ingress:
    - ports: [{port: 8081}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
        - podSelector:
            matchLabels: {tailrace/backend: "true"}
        - namespaceSelector:
            matchLabels: {tailrace/backend: "true"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tailrace}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [edge, writer]}
  ingress:
    - ports: [{port: 9090}]
      from:
        - namespaceSelector:
            matchLabels: {tailrace/monitoring: "true"}
