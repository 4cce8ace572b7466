{{- /* Under --reuse-values, a release that is older than these values lacks them: hence the brackets. */ -}}
{{- if (.Values.serviceMonitor).enabled }}
{{ include "fleetns.monitoringObject" (dict "root" . "kind" "ServiceMonitor") }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: fleetns}
  endpoints:
    - {port: http, path: /metrics}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
{{- /* The operator names the job after the Service, and labels each series with the Service's namespace. */}}
{{- $ours := printf `job="fleetns", namespace="%s"` .Release.Namespace }}
{{ include "fleetns.monitoringObject" (dict "root" . "kind" "PrometheusRule") }}
spec: {{- .Files.Get "files/alerts.yaml" | replace `job="fleetns"` $ours | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- define "fleetns.monitoringObject" -}}
{{- $value := untitle .kind }}
{{- $apis := .root.Capabilities.APIVersions }}
{{- if and ($apis.Has "v1/Namespace") (not ($apis.Has (print "monitoring.coreos.com/v1/" .kind))) }}
{{- fail (printf "this cluster has no %s CRD: install the Prometheus Operator, or set %s.enabled=false" .kind $value) }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: {{ .kind }}
metadata:
  name: fleetns
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{ merge (dict "app.kubernetes.io/name" "fleetns") ((get .root.Values $value).labels | default dict) | toJson }}
{{- end }}
