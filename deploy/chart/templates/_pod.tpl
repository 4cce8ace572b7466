{{- /* The container and its volumes, once, for the Deployment, the injector and the pod contract. */ -}}

{{- define "fleetns.account" -}}
{{ eq .Values.placement "standalone" | ternary "fleetns" "fleet-agent" }}
{{- end }}

{{- define "fleetns.image" -}}
{{- $image := required "image is required: build the Dockerfile, push it to your registry, and name it here" .Values.image }}
{{- $registry := ((.Values.global).cattle).systemDefaultRegistry }}
{{- /* As container runtimes tell a registry from the first part of a path. */}}
{{- if and $registry (not (regexMatch "^(localhost|[^/]*[.:][^/]*)/" $image)) }}{{ trimSuffix "/" $registry }}/{{ end }}
{{- $image }}
{{- end }}

{{- define "fleetns.selector" -}}
{{- if eq .Values.placement "standalone" -}}
{app.kubernetes.io/name: fleetns, app.kubernetes.io/component: agent}
{{- else -}}
{app: fleet-agent}
{{- end }}
{{- end }}

{{- /* The webhook's port, or nothing while it is off. Under --reuse-values, an older release lacks these values. */ -}}
{{- define "fleetns.shieldPort" -}}
{{ if (.Values.shield.webhook).enabled }}{{ .Values.shield.webhook.port | default 8443 }}{{ end }}
{{- end }}

{{- define "fleetns.createsNamespaces" -}}
{{ if or .Values.createNamespaces .Values.settings.createNamespaces }}true{{ end }}
{{- end }}

{{- define "fleetns.sandbox" -}}
runAsNonRoot: true
runAsUser: 10001
runAsGroup: 10001
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- /* What the two Deployments' pods share. */ -}}
{{- define "fleetns.podMetadata" -}}
{{- $ours := dict "app.kubernetes.io/name" "fleetns" "app.kubernetes.io/component" .component -}}
labels: {{ merge $ours (.root.Values.podLabels | default dict) | toJson }}
{{- with .root.Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "fleetns.scheduling" -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toJson }}
{{- /* Rancher taints the Linux nodes of a cluster that has Windows ones. */}}
{{- $linux := dict "key" "cattle.io/os" "operator" "Equal" "value" "linux" "effect" "NoSchedule" }}
tolerations: {{ append (.Values.tolerations | default list) $linux | uniq | toJson }}
{{- with .Values.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}

{{- define "fleetns.container" -}}
{{- $source := .Values.source }}
{{- $shieldPort := include "fleetns.shieldPort" . -}}
name: fleetns
image: {{ include "fleetns.image" . | quote }}
args:
  - run
  - --config=/etc/fleetns
  - --listen=:8090
  - --log-format=json
  {{- if include "fleetns.dryRun" . }}
  - --dry-run
  {{- end }}
  {{- if eq $source.mode "fromFleet" }}
  - --from-fleet={{ $source.fleetNamespace }}
  {{- else if eq $source.mode "fromAgent" }}
  - --from-agent
  {{- end }}
  {{- with $source.clusterName }}
  - --cluster-name={{ . }}
  {{- end }}
  {{- /* The other sources go by what Fleet says now, and a changed label should not restart them. */}}
  {{- if eq $source.mode "files" }}
  {{- range $key, $value := ((.Values.global).fleet).clusterLabels }}
  - {{ printf "--cluster-label=%s=%v" $key $value | toJson }}
  {{- end }}
  {{- end }}
  {{- if $source.upstreamKubeconfigSecret }}
  - --upstream-kubeconfig=/etc/fleetns-upstream/kubeconfig
  {{- end }}
  {{- if include "fleetns.createsNamespaces" . }}
  - --create-namespaces
  {{- end }}
  {{- if not .Values.rbac.writeAsSelf }}
  - --never-as-self
  {{- end }}
  {{- if .Values.identity.enabled }}
  - {{ print "--identity=" .Values.identity.user | quote }}
  {{- end }}
  {{- with $shieldPort }}
  - --shield-listen=:{{ . }}
  - --shield-certs=/etc/fleetns-shield
  {{- end }}
  {{- range .Values.extraArgs }}
  - {{ toJson . }}
  {{- end }}
{{- $env := deepCopy .Values.env }}
{{- if .Values.identity.enabled }}
{{- $_ := set $env "FLEETNS_KEY_DIR" "/run/fleetns" }}
{{- end }}
{{- if or $env .Values.extraEnv }}
env:
  {{- range $name, $value := $env }}
  - {name: {{ toJson $name }}, value: {{ toJson $value }}}
  {{- end }}
  {{- range .Values.extraEnv }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- if eq .Values.placement "standalone" }}
{{- /* Fleet's pod may be on the host's network, where a declared port could keep it from being scheduled. */}}
ports:
  - {name: http, containerPort: 8090}
  {{- with $shieldPort }}
  - {name: shield, containerPort: {{ . }}}
  {{- end }}
{{- end }}
startupProbe:
  httpGet: {path: /healthz, port: 8090}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: 8090}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: 8090}
  timeoutSeconds: 5
{{- $resources := .Values.resources | default dict | deepCopy }}
{{- /* The webhook is served by a second process. Memory that somebody has chosen stays as it is. */}}
{{- if and $shieldPort (eq (print ($resources.requests).memory ($resources.limits).memory) "96Mi192Mi") }}
{{- $_ := mergeOverwrite $resources (fromYaml "{requests: {memory: 144Mi}, limits: {memory: 240Mi}}") }}
{{- end }}
resources: {{ toJson $resources }}
securityContext: {{- include "fleetns.sandbox" . | nindent 2 }}
volumeMounts:
  - {name: fleetns-config, mountPath: /etc/fleetns, readOnly: true}
  - {name: fleetns-tmp, mountPath: /tmp}
  {{- if $source.upstreamKubeconfigSecret }}
  - {name: fleetns-upstream, mountPath: /etc/fleetns-upstream, readOnly: true}
  {{- end }}
  {{- if .Values.identity.enabled }}
  - {name: fleetns-key, mountPath: /run/fleetns}
  {{- end }}
  {{- if $shieldPort }}
  - {name: fleetns-shield, mountPath: /etc/fleetns-shield, readOnly: true}
  {{- end }}
  {{- range .Values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "fleetns.volumes" -}}
{{- /* Fleet's pod must start even if what we mount is missing. */ -}}
{{- $optional := ne .Values.placement "standalone" -}}
- name: fleetns-config
  configMap: {name: fleetns-config, optional: {{ $optional }}}
- name: fleetns-tmp
  emptyDir: {sizeLimit: {{ .Values.scratchSize }}}
{{- with .Values.source.upstreamKubeconfigSecret }}
- name: fleetns-upstream
  secret: {secretName: {{ quote . }}, optional: {{ $optional }}}
{{- end }}
{{- if .Values.identity.enabled }}
- name: fleetns-key
  emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- end }}
{{- if include "fleetns.shieldPort" . }}
- name: fleetns-shield
  secret: {secretName: fleetns-shield, optional: {{ $optional }}}
{{- end }}
{{- range $volume := .Values.extraVolumes | default list | deepCopy }}
{{- if $optional }}
{{- range pick $volume "configMap" "secret" }}{{ $_ := set . "optional" true }}{{ end }}
{{- end }}
- {{ toJson $volume }}
{{- end }}
{{- end }}
