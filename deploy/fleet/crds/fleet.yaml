# Helm never upgrades the CRDs of a chart, so they are a bundle of their own. Removing it leaves them in place.
name: fleetns-crds
# Only for Helm's record of the release.
defaultNamespace: cattle-fleet-system
helm:
  # They may be there already, from `helm install` or `fleetns crds`.
  takeOwnership: true
