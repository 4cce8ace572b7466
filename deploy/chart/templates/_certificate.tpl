{{- /* The two ways to fill the Secret fleetns-shield. */ -}}

{{- /*
The Secret's data, as JSON: what is installed, or else a new certificate that signs itself and lasts ten years.
Fleet first renders a trial in which `lookup` finds nothing, so finding nothing must never be an error.
*/ -}}
{{- define "fleetns.keptCertificate" -}}
{{- $installed := lookup "v1" "Secret" .here "fleetns-shield" }}
{{- $notes := dig "metadata" "annotations" dict $installed }}
{{- if and (hasKey $notes "fleetns.io/renewal") (eq (get $notes "fleetns.io/renewal") .renewal) }}
  {{- toJson $installed.data }}
{{- else }}
  {{- /* Its name is its own, since OpenSSL tries only the first of two trusted certificates with one name. */}}
  {{- $new := genSelfSignedCert (print "fleetns-shield-" (randAlphaNum 8)) nil (list .host) 3650 }}
  {{- /* The pods serve the last one until the kubelet has brought them the new one, so that stays trusted. */}}
  {{- $trusted := $new.Cert }}
  {{- $name := print "fleetns-shield." .here }}
  {{- range (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" $name).webhooks }}
    {{- $last := .clientConfig.caBundle | default "" | b64dec | regexFind "(?s)-----BEGIN.*?-----END CERTIFICATE-----\n" }}
    {{- $trusted = print $trusted $last }}
  {{- end }}
  {{- dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" (b64enc $trusted) | toJson }}
{{- end }}
{{- end }}

{{- /* For cert-manager. With no issuer given, an authority of our own signs, so that a renewal changes no trust. */ -}}
{{- define "fleetns.issuedCertificate" -}}
{{- $issuer := .issuer | default (dict "kind" "Issuer" "name" "fleetns-shield") }}
{{- if not .issuer }}
{{ include "fleetns.certManagerObject" (list "Issuer" .here "fleetns-shield-authority") }}
spec:
  selfSigned: {}
---
{{ include "fleetns.certManagerObject" (list "Certificate" .here "fleetns-shield-authority") }}
spec:
  isCA: true
  commonName: fleetns-shield-authority
  duration: 87600h0m0s
  privateKey: {rotationPolicy: Never}
  secretName: fleetns-shield-authority
  issuerRef: {kind: Issuer, name: fleetns-shield-authority}
---
{{ include "fleetns.certManagerObject" (list "Issuer" .here "fleetns-shield") }}
spec:
  ca: {secretName: fleetns-shield-authority}
---
{{- end }}
{{ include "fleetns.certManagerObject" (list "Certificate" .here "fleetns-shield") }}
spec:
  dnsNames: [{{ .host }}]
  secretName: fleetns-shield
  issuerRef: {{ toJson $issuer }}
{{- end }}

{{- /* Takes a list: kind, namespace, name. */ -}}
{{- define "fleetns.certManagerObject" -}}
apiVersion: cert-manager.io/v1
kind: {{ index . 0 }}
metadata:
  name: {{ index . 2 }}
  namespace: {{ index . 1 | quote }}
  labels: {app.kubernetes.io/name: fleetns}
{{- end }}
