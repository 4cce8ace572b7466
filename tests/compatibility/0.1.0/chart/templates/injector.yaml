{{- if eq .Values.placement "injected" }}
{{- $name := printf "fleetns-injector.%s" .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/{{ .Values.mutatingPolicyVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    objectSelector:
      matchLabels: {app: fleet-agent}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  # A pod that our additions would make invalid is left alone.
  matchConditions:
    - name: account-of-the-agent
      expression: object.spec.?serviceAccountName.orValue('') == 'fleet-agent'
    - name: container-name-is-free
      expression: >-
        !object.spec.containers.exists(c, c.name == 'fleetns')
        && !object.spec.?initContainers.orValue([]).exists(c, c.name == 'fleetns')
    - name: volume-names-are-free
      expression: "!object.spec.?volumes.orValue([]).exists(v, v.name.startsWith('fleetns-'))"
    - name: linux
      expression: object.spec.?os.?name.orValue('linux') == 'linux'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (has(object.spec.volumes) ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value: []}]) + [
            {{- range include "fleetns.volumes" . | fromYamlArray }}
            JSONPatch{op: 'add', path: '/spec/volumes/-', value: {{ include "fleetns.cel" . }}},
            {{- end }}
            JSONPatch{op: 'add', path: '/spec/containers/-', value: {{ include "fleetns.container" . | fromYaml | include "fleetns.cel" }}}
          ]
---
apiVersion: admissionregistration.k8s.io/{{ .Values.mutatingPolicyVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  policyName: {{ $name }}
{{- end }}
