# Only edges are public. With no ingressClassName, the cluster's default class serves this.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: edge
  # For ingress-nginx. docs/kubernetes.md says what any other controller needs.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "310"  # the longest poll is 300 s; streams have heartbeats
    nginx.ingress.kubernetes.io/proxy-send-timeout: "310"
    nginx.ingress.kubernetes.io/proxy-body-size: 2m
    nginx.ingress.kubernetes.io/enable-access-log: "false"  # a query may hold a token
spec:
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
