{{- if .Values.guard.enabled }}
{{- /* files/guard.yaml says what each of these settings means. */ -}}
{{- $name := printf "fleetns-guard.%s" .Release.Namespace }}
{{- $users := .Values.identity.enabled | ternary (list .Values.identity.user) list }}
{{- $podSecurity := .Values.settings.podSecurity | default dict }}
{{- $cluster := include "fleetns.podSecurityConfiguration" . | fromJson }}
{{- $enforce := "pod-security.kubernetes.io/enforce" }}
{{- $version := "pod-security.kubernetes.io/enforce-version" }}

{{- $floor := dict }}
{{- with $podSecurity.floor }}{{ $_ := set $floor $enforce . }}{{ end }}
{{- with $podSecurity.floorVersion }}{{ $_ := set $floor $version . }}{{ end }}

{{- $given := $cluster.defaults | default dict }}
{{- $defaults := dict $enforce ($given.enforce | default "privileged") $version (get $given "enforce-version" | default "latest") }}

{{- $ignored := get ($cluster.exemptions | default dict) "namespaces" | default list }}
{{- $exempt := concat ($podSecurity.exemptNamespaces | default list) $ignored | uniq | sortAlpha | join "|" }}

{{- $pins := list }}
{{- range $pin := .Values.settings.pins | default list | reverse }}
  {{- range $key, $value := $pin.labels }}
    {{- $pins = append $pins (dict "namespaces" (join "|" $pin.namespaces) "key" $key "value" $value) }}
  {{- end }}
{{- end }}

{{- $settings := dict "floor" $floor "defaults" $defaults "exempt" $exempt "pins" $pins }}
{{- $_ := set $settings "defaultsKnown" (not (empty .Values.admissionConfiguration)) }}
{{- $_ := set $settings "allowUnlabelled" .Values.guard.allowUnlabelled }}
{{- $literals := list }}
{{- range $key, $value := $settings }}
  {{- $literals = append $literals (dict "name" $key "expression" (toJson $value)) }}
{{- end }}
{{- $spec := include "fleetns.policySpec" (dict "root" . "policy" "guard" "users" $users) | fromJson }}
{{- $_ := set $spec "variables" (concat $literals $spec.variables) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
  annotations:
    fleetns.io/audit: {{ quote .Values.guard.audit }}
    fleetns.io/allow-unlabelled: {{ quote .Values.guard.allowUnlabelled }}
    fleetns.io/users: {{ toJson $users | quote }}
spec: {{- toYaml $spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  policyName: {{ $name }}
  validationActions: {{ .Values.guard.audit | ternary "[Warn, Audit]" "[Deny]" }}
{{- end }}
