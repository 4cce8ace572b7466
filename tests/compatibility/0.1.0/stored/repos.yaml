# What git held when the other files here were taken: each repo's fleet.yaml files, by directory.
shop:
  web:
    defaultNamespace: web
    serviceAccount: web-team
    namespaceLabels:
      pod-security.kubernetes.io/enforce: restricted
      team: web
    namespaceAnnotations:
      example.com/owner: web@example.com
  search:
    defaultNamespace: search
    namespaceLabels:
      team: search
  archive:
    defaultNamespace: archive
    keepResources: true
    namespaceLabels:
      retention: long
platform-services-for-every-cluster-in-the-northern-data-centre:
  monitoring:
    name: monitoring
    defaultNamespace: monitoring
    namespaceLabels:
      team: platform
