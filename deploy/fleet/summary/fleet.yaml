# Shows fleetns's failures on the management cluster: this bundle is not ready while one lasts.
# So put nothing else in it, and let no bundle depend on it. If the agent's namespace has the account fleet-default,
# Fleet deploys as that, so it needs rights on namespacesummaries.
name: fleetns-summary
dependsOn:
  - name: fleetns-crds
# The Fleet agent's namespace.
defaultNamespace: cattle-fleet-system
# Add one like this for any Cluster that has another agentNamespace.
targetCustomizations:
  - name: rancher
    clusterSelector:
      matchLabels: {management.cattle.io/cluster-name: local}
    defaultNamespace: cattle-fleet-local-system
