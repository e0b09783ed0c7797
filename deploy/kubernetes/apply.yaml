apiVersion: apps/v1
kind: Deployment
metadata:
  name: ironwake-apply
spec:
  # KEDA sets the number of replicas. The memory limit is for one that serves all four partitions.
  selector:
    matchLabels: {app.kubernetes.io/component: apply}
  template:
    metadata:
      labels: {app.kubernetes.io/component: apply}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: apply
          image: ironwake
          args: [apply, /etc/ironwake/bank.yaml, "--listen=0.0.0.0:9464"]
          env:
            - {name: IRONWAKE_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: pipeline, mountPath: /etc/ironwake, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/ironwake, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: pipeline, configMap: {name: ironwake-pipeline}}
        - {name: secrets, secret: {secretName: ironwake, defaultMode: 288}} # 0440
        - {name: tmp, emptyDir: {}}
---
# Its name resolves to every pod, ready or not, which is what Prometheus needs.
apiVersion: v1
kind: Service
metadata:
  name: apply
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/component: apply}
  ports:
    - {name: http, port: 9464, targetPort: http}
