# Shows fleetns's failures on the management cluster: this bundle is not ready while one lasts.
# So put nothing else in it, and let no bundle depend on it. The cluster needs fleetns's CRDs first.

# The agent's namespace. On Rancher's own cluster that is cattle-fleet-local-system.
defaultNamespace: cattle-fleet-system
