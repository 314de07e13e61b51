# Only edges are public. This is for Traefik 3.3 or later: docs/run/operations.md says what any other proxy needs.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: edge
  annotations:
    traefik.ingress.kubernetes.io/router.tls: "true"  # and so no plain HTTP
    # A query may hold a token.
    traefik.ingress.kubernetes.io/router.observability.accesslogs: "false"
    traefik.ingress.kubernetes.io/router.observability.tracing: "false"
spec:
  # Named, because a controller that does not read these annotations would log tokens.
  ingressClassName: traefik
  tls:
    - hosts: [tailrace.example.com]
      secretName: tailrace-tls
  rules:
    - host: tailrace.example.com
      http:
        paths:
          - path: /v1
            pathType: Prefix
            backend:
              service:
                name: edge
                port: {name: http}
