# What every workload shares: the pipeline's files, and the image. A change to either restarts the pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: ironwake-pipeline
    files: [bank.yaml, account.cpy]
images:
  - name: ironwake
    newName: registry.example.com/ironwake
    newTag: 0.1.0
labels:
  - pairs: {app.kubernetes.io/name: ironwake}
    includeSelectors: true
