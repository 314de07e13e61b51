apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  replicas: 1
  serviceName: redis
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: redis}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8
          command: [sh, /etc/redis/start-redis.sh]
          ports:
            - {name: redis, containerPort: 6379}
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: tailrace, key: TAILRACE_REDIS_PASSWORD}
          # A primary, or a replica that has caught up. No liveness probe: killing a slow Redis makes it slower.
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli -h 127.0.0.1 -p 6379 info | grep -cE '^(loading:0|role:master|master_link_status:up)' | grep -qx 2"]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: redis}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: redis}
  ingress:
    - ports: [{port: 6379}, {port: 26379}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tailrace}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [edge, writer, redis]}
