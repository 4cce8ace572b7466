# The account `team-a` may label the namespace `team-a`, and no other. Name it in the GitRepo's serviceAccount, and
# list it in the chart's rbac.impersonate.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: team-a
  namespace: cattle-fleet-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: team-a-namespaces
rules:
  # fleetns needs patch. The Fleet agent needs get and update, from the release that writes as the account.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [team-a]
    verbs: [get, update, patch]
  # For Rancher's webhook: to set pod-security labels, and to put the namespace in the project p-team-a.
  - apiGroups: [management.cattle.io]
    resources: [projects]
    verbs: [updatepsa]
  - apiGroups: [management.cattle.io]
    resources: [projects]
    resourceNames: [p-team-a]
    verbs: [manage-namespaces]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: team-a-namespaces
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: team-a-namespaces
subjects:
  - kind: ServiceAccount
    name: team-a
    namespace: cattle-fleet-system
