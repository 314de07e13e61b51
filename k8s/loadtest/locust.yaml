apiVersion: batch/v1
kind: Job
metadata:
  name: locust-master
spec:
  backoffLimit: 0  # its exit status is the verdict
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: locust-master}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: locust
          image: tailrace-load
          imagePullPolicy: IfNotPresent
          args:
            - --master
            - --master-bind-host=0.0.0.0
            - --master-bind-port=5557
            - --expect-workers-max-wait=300
            - --headless
            - --only-summary
          ports:
            - {name: workers, containerPort: 5557}
          envFrom:
            - configMapRef: {name: locust}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: locust-worker
spec:
  parallelism: 1  # set in kustomization.yaml
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: locust-worker, tailrace/backend: "true"}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: locust
          image: tailrace-load
          imagePullPolicy: IfNotPresent
          args: [--worker, --master-host=locust-master, --master-port=5557]
          env:
            - name: TAILRACE_API_KEY
              valueFrom:
                secretKeyRef: {name: tailrace, key: TAILRACE_API_KEY}
            - name: TAILRACE_TOKEN_SECRET
              valueFrom:
                secretKeyRef: {name: tailrace, key: TAILRACE_TOKEN_SECRET}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: locust-master
spec:
  selector: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: locust-master}
  ports:
    - {name: workers, port: 5557}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: locust-master
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: locust-master}
  ingress:
    - ports: [{port: 5557}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: locust-worker}
