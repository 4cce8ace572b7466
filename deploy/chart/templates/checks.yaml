{{- /* Combinations of values that the schema cannot refuse in words. Renders nothing. */ -}}
{{- $source := .Values.source }}
{{- if and (eq $source.mode "fromFleet") (not $source.fleetNamespace) }}
{{- fail "source.mode fromFleet needs source.fleetNamespace, such as fleet-local or fleet-default" }}
{{- end }}
{{- if and (ne $source.mode "fromFleet") (or $source.fleetNamespace $source.upstreamKubeconfigSecret) }}
{{- fail "source.fleetNamespace and source.upstreamKubeconfigSecret need source.mode fromFleet" }}
{{- end }}
{{- if and $source.mappedNamespaces (or (ne $source.mode "fromFleet") $source.upstreamKubeconfigSecret) }}
{{- fail "source.mappedNamespaces needs source.mode fromFleet on the management cluster. For a remote one, see examples/upstream-rbac.yaml" }}
{{- end }}
{{- if and (.Values.podDisruptionBudget).enabled (ne .Values.placement "standalone") }}
{{- fail "podDisruptionBudget needs placement standalone: it must never hold up Fleet's pod" }}
{{- end }}
{{- if eq (toString (.Values.shield.webhook).port) "8090" }}
{{- fail "shield.webhook.port: 8090 is taken by fleetns's own probes, metrics and git webhook. Use another, such as 8443" }}
{{- end }}
{{- $port := include "fleetns.shieldPort" . }}
{{- if and (has $port (list "6060" "8080" "8081")) (ne .Values.placement "standalone") }}
{{- fail (printf "shield.webhook.port: %s is taken in the Fleet agent's pod" $port) }}
{{- end }}
{{- if and .Values.podContract.enabled (ne .Values.placement "standalone") }}
{{- fail "podContract needs placement standalone: it must never judge Fleet's pod" }}
{{- end }}
{{- if hasPrefix "system:" (toString .Values.identity.user) }}
{{- fail "identity.user must not start with system:, which Kubernetes keeps for its own users. Use a name such as fleetns" }}
{{- end }}
{{- if and .Values.approver.enabled (not .Values.identity.enabled) }}
{{- fail "approver.enabled needs identity.enabled" }}
{{- end }}
{{- if and (.Values.serviceMonitor).enabled (not .Values.service.enabled) }}
{{- fail "serviceMonitor.enabled needs service.enabled: Prometheus finds the pods through the Service" }}
{{- end }}
{{- range $name := list "dryRun" "startAsDryRun" }}
{{- if and (get $.Values $name) (eq $.Values.placement "patched") }}
{{- fail (printf "%s cannot reach a container that you patch in: add --dry-run to its args, and leave %s out" $name $name) }}
{{- end }}
{{- end }}
{{- if has "fleet-agent" .Values.rbac.impersonate }}
{{- fail "rbac.impersonate must not list fleet-agent, which is cluster admin" }}
{{- end }}
{{- $_ := include "fleetns.podSecurityConfiguration" . }}

{{- /* A wrong or missing volume would keep Fleet's pod from starting, and the contract can compare only plain ones. */}}
{{- $plainOnly := or (eq .Values.placement "injected") .Values.podContract.enabled }}
{{- $volumes := list }}
{{- range .Values.extraVolumes }}
  {{- if or (hasPrefix "fleetns-" .name) (has .name $volumes) }}
    {{- fail (printf "extraVolumes: the name %s is taken. Each needs its own, which does not start with fleetns-" .name) }}
  {{- else if and $plainOnly (omit . "name" "configMap" "secret" "emptyDir") }}
    {{- fail (printf "extraVolumes: %s is of a kind that neither the injector nor podContract allows. Use a configMap, secret or emptyDir" .name) }}
  {{- end }}
  {{- $volumes = append $volumes .name }}
{{- end }}
{{- range .Values.extraVolumeMounts }}
  {{- if not (has .name $volumes) }}{{ fail (printf "extraVolumeMounts: extraVolumes has no %s" .name) }}{{ end }}
{{- end }}
{{- if .Values.extraVolumeMounts }}
  {{- $paths := list }}
  {{- range (include "fleetns.container" . | fromYaml).volumeMounts }}
    {{- if has .mountPath $paths }}{{ fail (printf "extraVolumeMounts: the path %s is taken" .mountPath) }}{{ end }}
    {{- $paths = append $paths .mountPath }}
  {{- end }}
{{- end }}

{{- $documents := .Values.config }}
{{- if kindIs "string" $documents }}
  {{- $documents = list }}
  {{- range regexSplit "(?m)^---" .Values.config -1 }}{{ $documents = append $documents (fromYaml .) }}{{ end }}
{{- end }}
{{- range $documents }}
  {{- if .Error }}{{ fail (print "config is not YAML: " .Error) }}{{ end }}
  {{- range .items | default (list .) }}
    {{- if eq (toString .kind) "Settings" }}
      {{- fail "config holds a Settings document, which the guard would not see: put its spec under `settings`" }}
    {{- else if eq (toString .kind) "Secret" }}
      {{- fail "config holds a Secret, and would put it in a ConfigMap: create it, and list it in rbac.secrets" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- /* Helm knows kinds only when it can ask a cluster, and every cluster has Namespace. */}}
{{- $mutating := printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .Values.mutatingPolicyVersion }}
{{- $apis := .Capabilities.APIVersions }}
{{- if and (or .Values.shield.enabled (eq .Values.placement "injected")) ($apis.Has "v1/Namespace") (not ($apis.Has $mutating)) }}
{{- fail (printf "this cluster does not serve %s. On Kubernetes 1.34 and 1.35, switch the feature on and set mutatingPolicyVersion=v1beta1." $mutating) }}
{{- end }}
{{- $certManager := and $port (.Values.shield.webhook.certManager).enabled }}
{{- if and $certManager ($apis.Has "v1/Namespace") (not ($apis.Has "cert-manager.io/v1/Certificate")) }}
{{- fail "this cluster has no cert-manager: install it, or set shield.webhook.certManager.enabled=false" }}
{{- end }}
