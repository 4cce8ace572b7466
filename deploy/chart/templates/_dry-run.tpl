{{- /* Not empty in a dry run. Helm forgets a value that an upgrade omits, so then the installed container decides. */ -}}
{{- define "fleetns.dryRun" -}}
{{- if kindIs "bool" .Values.dryRun }}
  {{- if .Values.dryRun }}true{{ end }}
{{- else if ne .Values.placement "patched" }}
  {{- $installed := include "fleetns.installedContainer" . }}
  {{- if empty $installed | ternary .Values.startAsDryRun (contains "\"--dry-run" $installed) }}true{{ end }}
{{- end }}
{{- end }}

{{- /* JSON that has its arguments, from its own Deployment, the injector or Fleet's Deployment. Empty if there is none. */ -}}
{{- define "fleetns.installedContainer" -}}
{{- $here := .Release.Namespace }}
{{- $installed := (lookup "apps/v1" "Deployment" $here "fleetns").spec }}
{{- range list "admissionregistration.k8s.io/v1" "admissionregistration.k8s.io/v1beta1" }}
  {{- if and (not $installed) ($.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy")) }}
    {{- $installed = (lookup . "MutatingAdmissionPolicy" "" (print "fleetns-injector." $here)).spec }}
  {{- end }}
{{- end }}
{{- if not $installed }}
  {{- range dig "spec" "template" "spec" "containers" list (lookup "apps/v1" "Deployment" $here "fleet-agent") }}
    {{- if eq .name "fleetns" }}{{ $installed = . }}{{ end }}
  {{- end }}
{{- end }}
{{- with $installed }}{{ toJson . }}{{ end }}
{{- end }}
