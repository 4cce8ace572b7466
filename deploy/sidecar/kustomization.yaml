# Adds the fleetns container to the Fleet agent's Deployment. Install the chart with placement=patched for the CRDs
# and the configuration, and name your image under `images` in the kustomization that lists this component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
    target: {kind: Deployment, name: fleet-agent}
