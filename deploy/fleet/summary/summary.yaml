apiVersion: fleetns.io/v1alpha1
kind: NamespaceSummary
metadata:
  name: fleetns
