# A bundle whose namespace must be born with its keys depends on this name.
name: fleetns
dependsOn:
  - name: fleetns-crds
# The Fleet agent's namespace.
defaultNamespace: cattle-fleet-system
helm:
  chart: fleetns
  releaseName: fleetns
  # A later file wins. Call none of them values.yaml: Fleet would leave out the chart's own file of that name.
  valuesFiles:
    - my-values.yaml
    - from-agent.yaml
  templateValues:
    # With no such label on the Cluster this is null, and the installation stays as it is.
    dryRun: ${ get .ClusterLabels "fleetns.io/dry-run" }
# Add one like this for any Cluster that has another agentNamespace.
targetCustomizations:
  - name: rancher
    clusterSelector:
      matchLabels: {management.cattle.io/cluster-name: local}
    defaultNamespace: cattle-fleet-local-system
