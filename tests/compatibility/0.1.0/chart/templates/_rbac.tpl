{{- /* A role's binding. With `namespace` it is a RoleBinding, and without it a ClusterRoleBinding. */ -}}
{{- define "fleetns.binding" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {app.kubernetes.io/name: fleetns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects: [{{ toJson .subject }}]
{{- end }}
