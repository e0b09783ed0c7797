apiVersion: batch/v1
kind: Job
metadata:
  name: ironwake-recycle
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {app.kubernetes.io/component: recycle}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: recycle
          image: ironwake
          args: [recycle, /etc/ironwake/bank.yaml]
          env:
            - {name: IRONWAKE_LOG_FORMAT, value: json}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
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
