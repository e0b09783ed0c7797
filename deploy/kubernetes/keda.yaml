apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ironwake-apply
spec:
  scaleTargetRef: {name: ironwake-apply}
  minReplicaCount: 1
  maxReplicaCount: 4 # the pipeline's partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.data.svc:9093
        consumerGroup: bank
        topic: bank.cdc
        lagThreshold: "100000"
        offsetResetPolicy: earliest
        # More replicas do not help a partition that has stopped.
        excludePersistentLag: "true"
        tls: enable
        sasl: scram_sha512
      authenticationRef: {name: ironwake-kafka}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: ironwake-kafka
spec:
  secretTargetRef:
    - {parameter: username, name: ironwake, key: kafka-user}
    - {parameter: password, name: ironwake, key: kafka-password}
    - {parameter: ca, name: ironwake, key: kafka-ca.pem}
