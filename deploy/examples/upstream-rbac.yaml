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
  # With --prune-leftovers, add helmops and bundles.
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, policies, gitreporestrictions, clusters, clustergroups]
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
