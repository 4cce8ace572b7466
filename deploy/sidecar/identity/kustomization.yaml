# List this after deploy/sidecar to run the container as the user `fleetns`. The chart's identity.enabled grants that
# user its rights, and approver.enabled approves its certificate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: fleet-agent}
