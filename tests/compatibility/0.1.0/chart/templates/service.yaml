{{- if .Values.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: fleetns
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  {{- if eq .Values.placement "standalone" }}
  selector: {app.kubernetes.io/name: fleetns, app.kubernetes.io/component: agent}
  {{- else }}
  selector: {app: fleet-agent}
  {{- end }}
  ports:
    - {name: http, port: 8090, targetPort: 8090}
{{- end }}
