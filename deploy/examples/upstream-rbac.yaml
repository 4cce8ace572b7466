# Apply this on the management cluster, for a downstream fleetns with source.mode=fromFleet. The account reads every
# Secret in the namespace, other clusters' kubeconfigs included: prefer fromAgent on a cluster you trust less.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetns-reader
  namespace: fleet-default
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetns-reader
  namespace: fleet-default
rules:
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, policies, gitreporestrictions, helmops, bundles, clusters, clustergroups]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetns-reader
  namespace: fleet-default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleetns-reader
subjects:
  - kind: ServiceAccount
    name: fleetns-reader
    namespace: fleet-default
---
# Each namespace that a BundleNamespaceMapping brings bundles from needs a Role too: list and watch on gitrepos,
# policies, gitreporestrictions, helmops and bundles, and get on gitcredential and the Secrets that its GitRepos name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetns-reader
rules:
  # A mapping in any namespace can send bundles to this workspace, which it picks by the namespace's labels.
  - apiGroups: [fleet.cattle.io]
    resources: [bundlenamespacemappings]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [fleet-default]
    verbs: [list, watch]
  # Fleet's public SSH host keys.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [known-hosts]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetns-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetns-reader
subjects:
  - kind: ServiceAccount
    name: fleetns-reader
    namespace: fleet-default
