# Needs two Secrets, linkpilot-tls and linkpilot-tokens: docs/operations/deployment.md makes them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: linkpilot
    includeSelectors: true
configMapGenerator:
  - name: linkpilot
    files: [linkpilot.toml]
images:
  # Set this to where you pushed the image. A bare name would be pulled from a public registry.
  - name: linkpilot
    newName: registry.invalid/linkpilot
    newTag: 0.1.0
