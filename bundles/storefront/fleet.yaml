defaultNamespace: storefront
namespaceLabels:
  pod-security.kubernetes.io/enforce: restricted
  team: web
namespaceAnnotations:
  example.com/on-call: web@example.com
