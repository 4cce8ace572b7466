{{- /* The container and its volumes, once, for the Deployment, the injector and the pod contract. */ -}}

{{- define "fleetns.account" -}}
{{ eq .Values.placement "standalone" | ternary "fleetns" "fleet-agent" }}
{{- end }}

{{- define "fleetns.image" -}}
{{ required "image is required: build the Dockerfile, push it to your registry, and name it here" .Values.image }}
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
{{- define "fleetns.scheduling" -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "fleetns.container" -}}
{{- $source := .Values.source -}}
name: fleetns
image: {{ include "fleetns.image" . | quote }}
args:
  - run
  - --config=/etc/fleetns
  - --listen=0.0.0.0:8090
  - --log-format=json
  {{- if .Values.dryRun }}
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
  {{- range .Values.extraArgs }}
  - {{ toJson . }}
  {{- end }}
{{- $env := deepCopy .Values.env }}
{{- if .Values.identity.enabled }}
{{- $_ := set $env "FLEETNS_KEY_DIR" "/run/fleetns" }}
{{- end }}
{{- with $env }}
env:
  {{- range $name, $value := . }}
  - {name: {{ toJson $name }}, value: {{ toJson $value }}}
  {{- end }}
{{- end }}
{{- if eq .Values.placement "standalone" }}
{{- /* Fleet's pod may be on the host's network, where a declared port could keep it from being scheduled. */}}
ports:
  - {name: http, containerPort: 8090}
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
resources: {{ toJson .Values.resources }}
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
{{- end }}
