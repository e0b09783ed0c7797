# It needs the Secret "ironwake" and the PersistentVolumeClaim "mainframe-logs". docs/deploy.md describes both.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - capture.yaml
  - apply.yaml
  - stats.yaml
  - keda.yaml # leave it out where KEDA is not installed
components: [pipeline]
