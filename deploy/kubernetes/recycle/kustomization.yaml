# Apart from the rest, so that exceptions are recycled only when someone asks.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
components: [../pipeline]
