{{- if .Values.shield.enabled }}
{{- $name := printf "fleetns-shield.%s" .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/{{ .Values.mutatingPolicyVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec: {{- include "fleetns.policySpec" (dict "root" . "policy" "shield" "users" list) | fromJson | toYaml | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/{{ .Values.mutatingPolicyVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  policyName: {{ $name }}
{{- end }}
