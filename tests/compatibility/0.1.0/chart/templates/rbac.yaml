{{- /* In Fleet's pod with no identity, fleetns runs as fleet-agent, which needs no further rights. */ -}}
{{- if or (eq .Values.placement "standalone") .Values.identity.enabled }}
{{- $here := .Release.Namespace }}
{{- $name := printf "fleetns:%s" $here }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "fleetns.account" .) "namespace" $here }}
{{- $user := dict "apiGroup" "rbac.authorization.k8s.io" "kind" "User" "name" .Values.identity.user }}
{{- $subject := .Values.identity.enabled | ternary $user $account }}

{{- $pinned := list }}
{{- range .Values.settings.pins }}{{ $pinned = concat $pinned .namespaces }}{{ end }}

{{- $secrets := dict $here (list "gitcredential" "gitjob-webhook") }}
{{- range .Values.rbac.secrets }}
  {{- $namespace := contains "/" . | ternary (dir .) $here }}
  {{- $_ := set $secrets $namespace (append (get $secrets $namespace | default list) (base .) | uniq) }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  {{- if or .Values.rbac.writeAsSelf (regexMatch "[*?]" (join "" $pinned)) }}
  - {apiGroups: [""], resources: [namespaces], verbs: [patch]}
  {{- else if $pinned }}
  - {apiGroups: [""], resources: [namespaces], verbs: [patch], resourceNames: {{ uniq $pinned | toJson }}}
  {{- end }}
  {{- if and .Values.rbac.writeAsSelf (include "fleetns.createsNamespaces" .) }}
  - {apiGroups: [""], resources: [namespaces], verbs: [create]}
  {{- end }}
---
{{ include "fleetns.binding" (dict "name" $name "subject" $subject) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetns
  namespace: {{ quote $here }}
  labels: {app.kubernetes.io/name: fleetns}
rules:
  {{- /* An empty resourceNames would mean every account. */}}
  {{- with .Values.rbac.impersonate }}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate], resourceNames: {{ toJson . }}}
  {{- end }}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [list, watch]}
  # The ledger. RBAC cannot match the prefix of a name; podContract does.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: {{ get $secrets $here | toJson }}}
  {{- if eq .Values.source.mode "fromAgent" }}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch], resourceNames: [fleet-agent]}
  {{- end }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [fleetns]}
  - apiGroups: [fleetns.io]
    resources: [namespacebundles, namespacerepos]
    verbs: [list, watch, create, patch, delete]
  - {apiGroups: [fleetns.io], resources: [namespacebundles/status, namespacerepos/status], verbs: [patch]}
---
{{ include "fleetns.binding" (dict "name" "fleetns" "namespace" $here "subject" $subject) }}

{{- range $namespace, $names := omit $secrets $here }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}:secrets
  namespace: {{ quote $namespace }}
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: {{ toJson $names }}}
---
{{ include "fleetns.binding" (dict "name" (print $name ":secrets") "namespace" $namespace "subject" $subject) }}
{{- end }}

{{- if and (eq .Values.source.mode "fromFleet") (not .Values.source.upstreamKubeconfigSecret) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}:from-fleet
  namespace: {{ quote .Values.source.fleetNamespace }}
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, policies, gitreporestrictions, clusters, clustergroups]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
---
{{ include "fleetns.binding" (dict "name" (print $name ":from-fleet") "namespace" .Values.source.fleetNamespace "subject" $subject) }}
{{- end }}

{{- if .Values.identity.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:requester
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get]}
---
{{ include "fleetns.binding" (dict "name" (print $name ":requester") "subject" $account) }}
{{- end }}
{{- end }}
