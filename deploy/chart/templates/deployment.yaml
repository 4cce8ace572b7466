{{- if eq .Values.placement "standalone" }}
{{- $selector := include "fleetns.selector" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetns
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: fleetns}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetns
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata: {{- include "fleetns.podMetadata" (dict "root" . "component" "agent") | nindent 6 }}
    spec:
      serviceAccountName: fleetns
      {{- include "fleetns.scheduling" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ toJson . }}
        {{- else }}
        # Not zones as well: the scheduler would then ignore both wherever nodes have no zone.
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $selector }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - {{ include "fleetns.container" . | indent 10 | trim }}
      volumes: {{- include "fleetns.volumes" . | nindent 8 }}
{{- if (.Values.podDisruptionBudget).enabled }}
---
# It never blocks a drain for good: not with one replica, nor with replicas that are not ready.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetns
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ $selector }}
{{- end }}
{{- end }}
