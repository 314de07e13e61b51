apiVersion: apps/v1
kind: Deployment
metadata:
  name: edge
spec:
  # No replicas: an autoscaler or the overlay owns that.
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # At least preStop + TAILRACE_DRAIN + 8 s + the longest filter_timeout.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
      containers:
        - name: edge
          image: tailrace
          imagePullPolicy: IfNotPresent
          args: [edge, --bind, "0.0.0.0:8080"]
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          envFrom:
            - configMapRef: {name: tailrace-settings}
            - secretRef: {name: tailrace-extra, optional: true}
          # An outage of Redis fails none of these, once the pod has been ready.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Newcomers are served until the ingress has dropped this pod. Then the drain begins.
            preStop:
              sleep: {seconds: 5}
          # One worker uses one core at most. A CPU limit would only add pauses.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, since a file that is mounted by subPath never changes.
          volumeMounts:
            - {name: config, mountPath: /etc/tailrace, readOnly: true}
            - {name: secrets, mountPath: /etc/tailrace-secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: tailrace-config}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: tailrace
                  items:
                    - {key: TAILRACE_EDGE_KEY, path: TAILRACE_EDGE_KEY}
              - secret:
                  name: tailrace
                  optional: true
                  items:
                    - {key: TAILRACE_TOKEN_SECRET, path: TAILRACE_TOKEN_SECRET}
                    - {key: TAILRACE_REDIS_PASSWORD, path: TAILRACE_REDIS_PASSWORD}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: edge
spec:
  selector: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: edge
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: edge}
