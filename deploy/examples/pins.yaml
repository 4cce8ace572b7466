# Keeps Kubernetes' own namespaces privileged, whatever the cluster's default or a bundle says. It needs no repo:
#
#   fleetns sync --config deploy/examples/pins.yaml
#
# For the chart, put the `spec` under the value `settings`.
apiVersion: fleetns.io/v1alpha1
kind: Settings
spec:
  pins:
    - namespaces: [default, kube-system, kube-public]
      labels:
        pod-security.kubernetes.io/enforce: privileged
        pod-security.kubernetes.io/warn: privileged
        pod-security.kubernetes.io/audit: privileged
