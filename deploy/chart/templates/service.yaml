{{- if .Values.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: fleetns
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  selector: {{ include "fleetns.selector" . }}
  ports:
    - {name: http, port: 8090, targetPort: 8090}
{{- end }}
