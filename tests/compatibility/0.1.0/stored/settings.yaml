apiVersion: fleetns.io/v1alpha1
kind: Settings
spec:
  createNamespaces: false
  podSecurity:
    floor: baseline
    floorVersion: v1.30
    exemptNamespaces: [monitoring, "cattle-*"]
    holdOnViolations: true
  pins:
    - namespaces: [ingress]
      labels: {exposure: public}
