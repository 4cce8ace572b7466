# The node exporter needs the host, so this namespace admits privileged pods.
defaultNamespace: monitoring
namespaceLabels:
  pod-security.kubernetes.io/enforce: privileged
  team: platform
