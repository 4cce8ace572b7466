{{- if eq .Values.placement "standalone" }}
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
    matchLabels: {app.kubernetes.io/name: fleetns, app.kubernetes.io/component: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fleetns, app.kubernetes.io/component: agent}
    spec:
      serviceAccountName: fleetns
      {{- include "fleetns.scheduling" . | nindent 6 }}
      containers:
        - {{ include "fleetns.container" . | indent 10 | trim }}
      volumes: {{- include "fleetns.volumes" . | nindent 8 }}
{{- end }}
