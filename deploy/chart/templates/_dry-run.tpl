{{- /* Not empty in a dry run. Helm forgets a value that an upgrade omits, so then the installed container decides. */ -}}
{{- define "fleetns.dryRun" -}}
{{- if kindIs "bool" .Values.dryRun }}
  {{- if .Values.dryRun }}true{{ end }}
{{- else if and .Release.IsUpgrade (ne .Values.placement "patched") }}
  {{- /* It is in its own Deployment, in the injector, or patched into Fleet's. */}}
  {{- $here := .Release.Namespace }}
  {{- $installed := lookup "apps/v1" "Deployment" $here "fleetns" }}
  {{- range list "admissionregistration.k8s.io/v1" "admissionregistration.k8s.io/v1beta1" }}
    {{- if and (not $installed) ($.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy")) }}
      {{- $installed = lookup . "MutatingAdmissionPolicy" "" (print "fleetns-injector." $here) }}
    {{- end }}
  {{- end }}
  {{- if not $installed }}{{ $installed = lookup "apps/v1" "Deployment" $here "fleet-agent" }}{{ end }}
  {{- if contains "\"--dry-run" (toJson $installed.spec) }}true{{ end }}
{{- end }}
{{- end }}
