{{- with $port := include "fleetns.shieldPort" . }}
{{- $here := $.Release.Namespace }}
{{- $name := printf "fleetns-shield.%s" $here }}
{{- $host := printf "fleetns-shield.%s.svc" $here }}
{{- $certManager := $.Values.shield.webhook.certManager | default dict }}
{{- $client := dict "service" (dict "name" "fleetns-shield" "namespace" $here "path" "/shield" "port" (int $port)) }}

{{- if $certManager.enabled }}
{{ include "fleetns.issuedCertificate" (dict "here" $here "host" $host "issuer" $certManager.issuerRef) }}
{{- else }}
{{- /* A number is a float in a file and an integer in --set. JSON spells both alike. */}}
{{- $renewal := $.Values.shield.webhook.renewal | default "" | toJson | trimAll "\"" }}
{{- $data := include "fleetns.keptCertificate" (dict "here" $here "host" $host "renewal" $renewal) | fromJson }}
{{- $_ := set $client "caBundle" (get $data "ca.crt") }}
apiVersion: v1
kind: Secret
metadata:
  name: fleetns-shield
  namespace: {{ quote $here }}
  labels: {app.kubernetes.io/name: fleetns}
  annotations: {fleetns.io/renewal: {{ toJson $renewal }}}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: fleetns-shield
  namespace: {{ quote $here }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  selector: {{ include "fleetns.selector" $ }}
  ports:
    {{- /* By name where it can be, so that a rollout's old pods count only if they serve it. */}}
    - {name: shield, port: {{ $port }}, targetPort: {{ eq $.Values.placement "standalone" | ternary "shield" $port }}}
---
{{- $webhook := include "fleetns.policySpec" (dict "root" $ "policy" "shield-webhook" "users" list) | fromJson }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
  {{- if $certManager.enabled }}
  annotations: {cert-manager.io/inject-ca-from: {{ $here }}/fleetns-shield}
  {{- end }}
webhooks: {{- set $webhook "clientConfig" $client | list | toYaml | nindent 2 }}
{{- end }}
