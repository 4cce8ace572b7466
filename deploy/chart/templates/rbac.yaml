{{- /* In Fleet's pod with no identity, fleetns runs as fleet-agent, which needs no further rights. */ -}}
{{- if or (eq .Values.placement "standalone") .Values.identity.enabled }}
{{- $here := .Release.Namespace }}
{{- $name := printf "fleetns:%s" $here }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "fleetns.account" .) "namespace" $here }}
{{- $user := dict "apiGroup" "rbac.authorization.k8s.io" "kind" "User" "name" .Values.identity.user }}
{{- $subject := .Values.identity.enabled | ternary $user $account }}

{{- $pinned := list }}
{{- range .Values.settings.pins }}{{ $pinned = concat $pinned .namespaces }}{{ end }}

{{- $source := .Values.source }}
{{- $besideFleet := and (eq $source.mode "fromFleet") (not $source.upstreamKubeconfigSecret) }}
{{- $mapped := without ($source.mappedNamespaces | default list) $source.fleetNamespace }}

{{- $readable := concat (list "gitcredential" "gitjob-webhook") (.Values.rbac.secrets | default list) }}
{{- if $besideFleet }}
  {{- range $mapped }}{{ $readable = append $readable (print . "/gitcredential") }}{{ end }}
  {{- /* What Fleet uses for a GitRepo that names none. A Role in a missing namespace would fail the install. */}}
  {{- range list "cattle-fleet-system/gitjob-webhook" "cattle-system/tls-ca" "cattle-system/tls-ca-additional" }}
    {{- if lookup "v1" "Namespace" "" (dir .) }}{{ $readable = append $readable . }}{{ end }}
  {{- end }}
{{- end }}
{{- $secrets := dict }}
{{- range $readable }}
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
  {{- /* Rancher's webhook asks for these, of whoever changes a pod-security label or a namespace's project. */}}
  {{- if .Values.rbac.writeAsSelf }}
  - {apiGroups: [management.cattle.io], resources: [projects], verbs: [updatepsa, manage-namespaces]}
  {{- else if contains "pod-security.kubernetes.io/" (toJson .Values.settings.pins) }}
  - {apiGroups: [management.cattle.io], resources: [projects], verbs: [updatepsa]}
  {{- end }}
  {{- $isDryRun := or (include "fleetns.dryRun" .) (has "--dry-run" (.Values.extraArgs | default list)) }}
  {{- if or $isDryRun (.Values.settings.podSecurity).holdOnViolations }}
  # To see which workloads a stricter level would refuse.
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  {{- end }}
  {{- if include "fleetns.shieldPort" . }}
  # A new namespace gets no key for which Rancher's webhook, if it is there, would refuse its creator.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [get]
    resourceNames: [rancher.cattle.io]
  {{- end }}
  {{- if not (or (eq $source.mode "fromAgent") $source.upstreamKubeconfigSecret) }}
  # Fleet's public SSH host keys. A Role would need Fleet's namespace to exist.
  - {apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [known-hosts]}
  {{- end }}
  {{- if $besideFleet }}
  - {apiGroups: [fleet.cattle.io], resources: [bundlenamespacemappings], verbs: [list, watch]}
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
  {{- if has $source.mode (list "fromAgent" "fromFleet") }}
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch], resourceNames: [fleet-agent]}
  {{- end }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [fleetns]}
  - apiGroups: [fleetns.io]
    resources: [namespacebundles, namespacerepos]
    verbs: [list, watch, create, patch, delete]
  - {apiGroups: [fleetns.io], resources: [namespacebundles/status, namespacerepos/status], verbs: [patch]}
  - {apiGroups: [fleetns.io], resources: [namespacesummaries], verbs: [list, watch], resourceNames: [fleetns]}
  - {apiGroups: [fleetns.io], resources: [namespacesummaries/status], verbs: [patch], resourceNames: [fleetns]}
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

{{- if $besideFleet }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}:from-fleet
  namespace: {{ quote $source.fleetNamespace }}
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, policies, gitreporestrictions, helmops, bundles, clusters, clustergroups]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
---
{{ include "fleetns.binding" (dict "name" (print $name ":from-fleet") "namespace" $source.fleetNamespace "subject" $subject) }}
{{- range uniq $mapped }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}:mapped
  namespace: {{ quote . }}
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos, policies, gitreporestrictions, helmops, bundles]
    verbs: [list, watch]
---
{{ include "fleetns.binding" (dict "name" (print $name ":mapped") "namespace" . "subject" $subject) }}
{{- end }}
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
