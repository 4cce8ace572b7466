{{- /* The steps of fleetns/_admission/manifests.py, on the same files. A test holds the two outputs equal. */ -}}

{{- /* The spec in files/<policy>.yaml, confined to this namespace's accounts and to `users`, as JSON. */ -}}
{{- define "fleetns.policySpec" -}}
{{- $spec := .root.Files.Get (printf "files/%s.yaml" .policy) | fromYaml }}
{{- if not $spec.matchConditions }}
{{- fail (printf "files/%s.yaml is a symbolic link, and was not followed: use a full checkout, or `helm package`" .policy) }}
{{- end }}
{{- $prefix := printf "system:serviceaccount:%s:" .root.Release.Namespace | toJson }}
{{- range $spec.matchConditions }}
{{- $_ := set . "expression" (.expression | replace "$(ACCOUNT_PREFIX)" $prefix | replace "$(USERS)" (toJson $.users)) }}
{{- end }}
{{- toJson $spec }}
{{- end }}

{{- /* The PodSecurityConfiguration within admissionConfiguration, as JSON. */ -}}
{{- define "fleetns.podSecurityConfiguration" -}}
{{- $file := .Values.admissionConfiguration | default dict }}
{{- if kindIs "string" $file }}{{ $file = fromYaml $file }}{{ end }}
{{- $kind := $file.kind | default "" }}
{{- if eq $kind "AdmissionConfiguration" }}
  {{- /* As in the API server, the first entry wins, and inline wins over a path. */ -}}
  {{- $plugin := dict }}
  {{- range $file.plugins | default list | reverse }}{{ if eq .name "PodSecurity" }}{{ $plugin = . }}{{ end }}{{ end }}
  {{- if and $plugin.path (not $plugin.configuration) }}
    {{- fail (printf "admissionConfiguration leaves PodSecurity to %s: give that file instead" $plugin.path) }}
  {{- end }}
  {{- $file = $plugin.configuration | default dict }}
{{- else if and .Values.admissionConfiguration (ne $kind "PodSecurityConfiguration") }}
  {{- fail "admissionConfiguration must be an AdmissionConfiguration or a PodSecurityConfiguration" }}
{{- end }}
{{- toJson $file }}
{{- end }}

{{- /* Any value as a CEL literal. Unlike JSON's, CEL's maps hold one type, hence dyn(). */ -}}
{{- define "fleetns.cel" -}}
{{- $items := list }}
{{- if kindIs "map" . }}
  {{- range $key, $value := . }}
    {{- $items = append $items (printf "%s: dyn(%s)" (toJson $key) (include "fleetns.cel" $value)) }}
  {{- end }}
  {{- printf "{%s}" (join ", " $items) }}
{{- else if kindIs "slice" . }}
  {{- range . }}{{ $items = append $items (include "fleetns.cel" .) }}{{ end }}
  {{- printf "[%s]" (join ", " $items) }}
{{- else }}
  {{- toJson . }}
{{- end }}
{{- end }}
