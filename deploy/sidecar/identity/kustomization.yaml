# List this after deploy/sidecar to run the container as the user `fleetns`. The chart's identity.enabled grants that
# user its rights, and approver.enabled approves its certificate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: fleet-agent}
  - target: {kind: Deployment, name: fleet-agent}
    patch: |
      - {op: test, path: /spec/template/spec/containers/1/name, value: fleetns}
      - {op: add, path: /spec/template/spec/containers/1/args/-, value: --identity=fleetns}
