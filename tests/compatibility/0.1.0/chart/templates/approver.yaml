{{- if .Values.approver.enabled }}
{{- $here := .Release.Namespace }}
{{- $name := printf "fleetns:%s:approver" $here }}
{{- $subject := dict "kind" "ServiceAccount" "name" "fleetns-approver" "namespace" $here }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetns-approver
  namespace: {{ quote $here }}
  labels: {app.kubernetes.io/name: fleetns}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update]}
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    verbs: [approve]
    resourceNames: [kubernetes.io/kube-apiserver-client]
---
{{ include "fleetns.binding" (dict "name" $name "subject" $subject) }}
---
# Events about an object that has no namespace go to `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: default
  labels: {app.kubernetes.io/name: fleetns}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
{{ include "fleetns.binding" (dict "name" $name "namespace" "default" "subject" $subject) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetns-approver
  namespace: {{ quote $here }}
  labels: {app.kubernetes.io/name: fleetns}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: fleetns, app.kubernetes.io/component: approver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fleetns, app.kubernetes.io/component: approver}
    spec:
      serviceAccountName: fleetns-approver
      {{- include "fleetns.scheduling" . | nindent 6 }}
      containers:
        - name: approver
          image: {{ include "fleetns.image" . | quote }}
          args:
            - approver
            - --log-format=json
            - --requester={{ $here }}/{{ include "fleetns.account" . }}
            - {{ print "--user=" .Values.identity.user | quote }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "fleetns.sandbox" . | nindent 12 }}
{{- end }}
