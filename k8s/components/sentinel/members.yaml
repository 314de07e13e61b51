# A Service for each member gives it a name that always resolves, and an address that outlives its pod.
apiVersion: v1
kind: Service
metadata:
  name: redis-0
spec:
  selector: {statefulset.kubernetes.io/pod-name: redis-0}
  publishNotReadyAddresses: true
  ports:
    - {name: redis, port: 6379}
    - {name: sentinel, port: 26379}
---
apiVersion: v1
kind: Service
metadata:
  name: redis-1
spec:
  selector: {statefulset.kubernetes.io/pod-name: redis-1}
  publishNotReadyAddresses: true
  ports:
    - {name: redis, port: 6379}
    - {name: sentinel, port: 26379}
---
apiVersion: v1
kind: Service
metadata:
  name: redis-2
spec:
  selector: {statefulset.kubernetes.io/pod-name: redis-2}
  publishNotReadyAddresses: true
  ports:
    - {name: redis, port: 6379}
    - {name: sentinel, port: 26379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: redis
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: redis}
