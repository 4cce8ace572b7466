{{- if .Values.podContract.enabled }}
{{- $here := .Release.Namespace }}
{{- $name := printf "fleetns-pod.%s" $here }}
{{- $reviewed := include "fleetns.container" . | fromYaml }}
{{- $_ := set $reviewed "extraVolumes" (.Values.extraVolumes | default list) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $here }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers]
  matchConditions:
    - name: account-of-fleetns
      expression: object.spec.?serviceAccountName.orValue('') == 'fleetns'
    # After an upgrade, the previous pod must still be able to lose a label or a finalizer.
    - name: spec-changes
      expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  variables:
    - name: reviewed
      expression: {{ pick $reviewed "image" "args" "env" "volumeMounts" "extraVolumes" | include "fleetns.cel" | toJson }}
    - name: pod
      expression: object.spec
    - name: container
      expression: object.spec.containers[0]
    - name: sandbox
      expression: variables.container.?securityContext.orValue({})
  validations:
    - message: a fleetns pod has one container, and no init or ephemeral containers
      expression: >-
        size(variables.pod.containers) == 1
        && !has(variables.pod.initContainers) && !has(variables.pod.ephemeralContainers)
    - message: a fleetns pod runs the image in the chart's values
      expression: variables.container.image == variables.reviewed.image
    - message: a fleetns pod runs the chart's command, with no hooks and no exec probes
      expression: >-
        !has(variables.container.command) && !has(variables.container.workingDir)
        && variables.container.?args.orValue([]) == variables.reviewed.args
        && !has(variables.container.lifecycle)
        && !variables.container.?startupProbe.?exec.hasValue()
        && !variables.container.?livenessProbe.?exec.hasValue()
        && !variables.container.?readinessProbe.?exec.hasValue()
    - message: a fleetns pod has the environment in the chart's values
      expression: >-
        !has(variables.container.envFrom)
        && variables.container.?env.orValue([]).map(e, {{ include "fleetns.contract.variable" . | indent 8 | trim }})
        == variables.reviewed.?env.orValue([]).map(e, {{ include "fleetns.contract.variable" . | indent 8 | trim }})
    - message: a fleetns pod runs as user 10001, never as root
      expression: variables.sandbox.?runAsNonRoot.orValue(false) && variables.sandbox.?runAsUser.orValue(0) == 10001
    - message: a fleetns pod has a read-only root file system
      expression: variables.sandbox.?readOnlyRootFilesystem.orValue(false) == true
    - message: a fleetns pod has no capabilities, and cannot gain privileges
      expression: >-
        !variables.sandbox.?privileged.orValue(false)
        && !variables.sandbox.?allowPrivilegeEscalation.orValue(true)
        && 'ALL' in variables.sandbox.?capabilities.?drop.orValue([])
        && !variables.sandbox.?capabilities.?add.hasValue()
    - message: a fleetns pod has the RuntimeDefault seccomp profile
      expression: variables.sandbox.?seccompProfile.?type.orValue('') == 'RuntimeDefault'
    - message: a fleetns pod has no access to its host
      expression: >-
        !variables.pod.?hostNetwork.orValue(false)
        && !variables.pod.?hostPID.orValue(false)
        && !variables.pod.?hostIPC.orValue(false)
        && variables.container.?ports.orValue([]).all(port, !has(port.hostPort))
    - message: a fleetns pod resolves names through the cluster's DNS
      expression: "!has(variables.pod.hostAliases) && !has(variables.pod.dnsConfig)"
    - message: a fleetns pod has only the chart's volumes and its token
      expression: >-
        variables.pod.?volumes.orValue([]).all(volume,
        volume.name == 'fleetns-config'
        ? volume.?configMap.?name.orValue('') == 'fleetns-config' && !has(volume.configMap.items)
        && !volume.configMap.?optional.orValue(false)
        : volume.name == 'fleetns-tmp' ? has(volume.emptyDir)
        : volume.name == 'fleetns-key' ? volume.?emptyDir.?medium.orValue('') == 'Memory'
        {{- with .Values.source.upstreamKubeconfigSecret }}
        : volume.name == 'fleetns-upstream' ? volume.?secret.?secretName.orValue('') == {{ toJson . }}
        {{- end }}
        {{- if include "fleetns.shieldPort" . }}
        : volume.name == 'fleetns-shield' ? volume.?secret.?secretName.orValue('') == 'fleetns-shield'
        {{- end }}
        {{- if .Values.extraVolumes }}
        : variables.reviewed.extraVolumes.exists(given, given.name == volume.name)
        ? variables.reviewed.extraVolumes.exists(given, given.name == volume.name
        && dyn(volume).all(kind, kind == 'name' || kind in given && {{ include "fleetns.contract.source" . | indent 8 | trim }}))
        {{- end }}
        : volume.name.startsWith('kube-api-access-') && has(volume.projected)
        && volume.projected.sources.all(source, !has(source.secret)
        && source.?configMap.?name.orValue('kube-root-ca.crt') == 'kube-root-ca.crt'))
    # A mount elsewhere could cover the program, and one left out would drop the floor and the pins.
    - message: a fleetns pod mounts its volumes where the chart does
      expression: >-
        variables.container.?volumeMounts.orValue([])
        .filter(mount, !mount.name.startsWith('kube-api-access-')
        || mount.mountPath != '/var/run/secrets/kubernetes.io/serviceaccount'
        || has(mount.subPath) || has(mount.subPathExpr))
        .map(mount, {{ include "fleetns.contract.mount" . }})
        == variables.reviewed.volumeMounts.map(mount, {{ include "fleetns.contract.mount" . }})
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
{{- /* The rights that the ledger needs would also let fleetns rewrite its own configuration, and Fleet's. */}}
{{- $name = printf "fleetns-ledger.%s" $here }}
{{- $user := .Values.identity.enabled | ternary .Values.identity.user (printf "system:serviceaccount:%s:fleetns" $here) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $here }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [configmaps]}
  matchConditions:
    - name: fleetns-itself
      expression: request.userInfo.username == {{ toJson $user }}
  validations:
    - message: fleetns writes no ConfigMap but its ledger
      expression: "(request.operation == 'DELETE' ? oldObject : object).metadata.name.startsWith('fleetns-ledger-')"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}

{{- /* What is compared of a variable `e`, of a `mount`, and of one `kind` of source in a `volume` and the one `given`. */}}
{{- define "fleetns.contract.variable" -}}
[dyn(e.name), dyn(e.?value.orValue('')),
dyn(dyn(e.?valueFrom.orValue({})).map(kind, [dyn(kind), dyn(['name', 'key', 'fieldPath', 'resource', 'volumeName', 'path']
.map(field, dyn(e.valueFrom)[kind][?field].orValue('')))]))]
{{- end }}

{{- define "fleetns.contract.mount" -}}
['name', 'mountPath', 'subPath', 'subPathExpr'].map(field, dyn(mount)[?field].orValue(''))
{{- end }}

{{- /* The server fills in or respells two fields, and drops one that is false or empty. */}}
{{- define "fleetns.contract.source" -}}
[dyn(dyn(volume)[kind]), dyn(given[kind])].all(source, source.all(field,
field in ['defaultMode', 'sizeLimit'] || source[field] == false || source[field] == ''
|| dyn(volume)[kind][?field] == given[kind][?field]))
{{- end }}
