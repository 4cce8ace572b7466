# The source: git, read by fleetns itself. Use it where targetCustomizations set levels.
source:
  mode: files
config:
  # Fleet fills this in only for a Cluster that has a label, and fleetns does not start without it. Give a Cluster
  # that has none the label fleetns.io/dry-run=true. Do not target by labels that contain cattle.io/: Fleet leaves
  # them out here, except for those of fleet.cattle.io and management.cattle.io.
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: Cluster
    metadata:
      name: ${ quote .ClusterName }
      namespace: ${ quote .ClusterNamespace }
      labels: ${ toJson .ClusterLabels }
      annotations: ${ toJson .ClusterAnnotations }
    spec:
      templateValues: ${ toJson .ClusterValues }

  # In place of this one, put every GitRepo that labels namespaces, and your ClusterGroups and Policies.
  # A private repo needs its Secret on each cluster, listed in rbac.secrets. A GitRepo that you take out is pruned.
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: GitRepo
    metadata: {name: apps, namespace: fleet-default}
    spec:
      repo: https://git.example.com/apps
      branch: main
      targets:
        - clusterSelector: {}
