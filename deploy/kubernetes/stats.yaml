apiVersion: batch/v1
kind: CronJob
metadata:
  name: ironwake-stats
spec:
  schedule: "15 0 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3 # each try goes on from the last one's checkpoint
      template:
        metadata:
          labels: {app.kubernetes.io/component: stats}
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
            - name: stats
              image: ironwake
              args: [stats, /etc/ironwake/bank.yaml]
              env:
                - {name: IRONWAKE_LOG_FORMAT, value: json}
              resources:
                requests: {cpu: 250m, memory: 256Mi}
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
                - {name: stats, mountPath: /var/lib/ironwake}
          volumes:
            - {name: pipeline, configMap: {name: ironwake-pipeline}}
            - {name: secrets, secret: {secretName: ironwake, defaultMode: 288}} # 0440
            - {name: tmp, emptyDir: {}}
            - {name: stats, persistentVolumeClaim: {claimName: ironwake-stats}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ironwake-stats
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
