{{- $settings := deepCopy .Values.settings }}
{{- if .Values.admissionConfiguration }}
{{- $settings = merge $settings (dict "podSecurity" (dict "admissionConfiguration" "/etc/fleetns/admission.conf")) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: fleetns-config
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: fleetns}
data:
  settings.yaml: |
    apiVersion: fleetns.io/v1alpha1
    kind: Settings
    spec: {{- toYaml $settings | nindent 6 }}
  {{- with .Values.config }}
  {{- if kindIs "string" . }}
  documents.yaml: {{ toJson . }}
  {{- else }}
  documents.yaml: |
    {{- range . }}
    ---
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
  {{- end }}
  {{- with .Values.admissionConfiguration }}
  {{- /* Not named .yaml, so that it is not read as one of the documents. */}}
  admission.conf: {{ kindIs "string" . | ternary . (toYaml .) | toJson }}
  {{- end }}
