# Your values for the chart. fleetns/values.yaml describes them all.

# The image that you built and pushed, best by digest.
image: ""

# For a cluster that gets fleetns while it has no label fleetns.io/dry-run.
startAsDryRun: true

settings:
  podSecurity:
    floor: baseline
    # Fleet keeps a namespace cluster-WORKSPACE-* for each cluster. Add those of workspaces that are not fleet-*.
    exemptNamespaces: ["cattle-*", "cluster-fleet-*"]

rbac:
  # Add every serviceAccount that your GitRepos name.
  impersonate: [fleet-default]

# The webhook fails open, so one replica must be up at all times.
shield:
  webhook:
    enabled: true
replicas: 2
podDisruptionBudget:
  enabled: true
