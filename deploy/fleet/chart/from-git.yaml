# The source: git, read by fleetns itself. Use it where targetCustomizations set levels.
source:
  mode: files
config:
  # Fleet fills this in for each cluster that has a label.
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
  - apiVersion: fleet.cattle.io/v1alpha1
    kind: GitRepo
    metadata: {name: apps, namespace: fleet-default}
    spec:
      repo: https://git.example.com/apps
      branch: main
      targets:
        - clusterSelector: {}
