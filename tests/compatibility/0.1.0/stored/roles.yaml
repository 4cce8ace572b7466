apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetns:cattle-fleet-system
  labels: {app.kubernetes.io/name: fleetns}
rules:
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get, list, watch]
- apiGroups: ['']
  resources: [namespaces]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetns
  namespace: cattle-fleet-system
  labels: {app.kubernetes.io/name: fleetns}
rules:
- apiGroups: ['']
  resources: [serviceaccounts]
  verbs: [impersonate]
  resourceNames: [fleet-default]
- apiGroups: ['']
  resources: [serviceaccounts]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: ['']
  resources: [events]
  verbs: [create, patch]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get]
  resourceNames: [gitcredential, gitjob-webhook]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, update]
  resourceNames: [fleetns]
- apiGroups: [fleetns.io]
  resources: [namespacebundles, namespacerepos]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [fleetns.io]
  resources: [namespacebundles/status, namespacerepos/status]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetns:cattle-fleet-system:from-fleet
  namespace: fleet-default
  labels: {app.kubernetes.io/name: fleetns}
rules:
- apiGroups: [fleet.cattle.io]
  resources: [gitrepos, policies, gitreporestrictions, clusters, clustergroups]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [secrets]
  verbs: [list, watch]
