# List this after deploy/sidecar to serve the shield's webhook. The chart's shield.webhook.enabled supplies the
# certificate, the Service and the webhook's configuration.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: fleet-agent}
  - target: {kind: Deployment, name: fleet-agent}
    patch: |
      - {op: test, path: /spec/template/spec/containers/1/name, value: fleetns}
      - {op: add, path: /spec/template/spec/containers/1/args/-, value: "--shield-listen=:8443"}
      - {op: add, path: /spec/template/spec/containers/1/args/-, value: --shield-certs=/etc/fleetns-shield}
