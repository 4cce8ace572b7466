# Written as the tenant's own account, so RBAC decides what it may touch.
defaultNamespace: payments
serviceAccount: payments-team
namespaceLabels:
  team: payments
  tier: standard
targetCustomizations:
  - name: production
    clusterSelector:
      matchLabels:
        env: prod
    namespaceLabels:
      tier: critical
