apiVersion: v1
kind: Namespace
metadata:
  annotations:
    example.com/owner: web@example.com
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    kubernetes.io/metadata.name: web
    pod-security.kubernetes.io/enforce: restricted
    team: web
    theirs: '1'
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:example.com/owner: {}
        f:labels:
          f:pod-security.kubernetes.io/enforce: {}
          f:team: {}
    manager: fleetns/shop/shop-web
    operation: Apply
    time: '2026-12-26T09:05:19Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
          f:theirs: {}
    manager: kubectl-create
    operation: Update
    time: '2026-12-26T09:05:15Z'
  name: web
  resourceVersion: '258'
  uid: fa259d00-8d2b-4c17-b8f1-13cfb416ce65
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    kubernetes.io/metadata.name: search
    pod-security.kubernetes.io/warn: baseline
    team: search
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:pod-security.kubernetes.io/warn: {}
    manager: fleetns-restored
    operation: Apply
    time: '2026-12-26T09:05:19Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:team: {}
    manager: fleetns/shop/shop-search
    operation: Apply
    time: '2026-12-26T09:05:19Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: kubectl-create
    operation: Update
    time: '2026-12-26T09:05:15Z'
  name: search
  resourceVersion: '257'
  uid: e54c1bd5-9bf8-4070-95d7-92b74165ca7a
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    kubernetes.io/metadata.name: archive
    retention: long
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:retention: {}
    manager: fleetns/shop/shop-archive
    operation: Apply
    time: '2026-12-26T09:05:19Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: kubectl-create
    operation: Update
    time: '2026-12-26T09:05:15Z'
  name: archive
  resourceVersion: '241'
  uid: 114a604e-d0b7-46e5-85d4-de1e7766518a
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    kubernetes.io/metadata.name: monitoring
    team: platform
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:team: {}
    manager: fleetns/platform-services-for-every-cluster-in-the-nort~bc6b8792/monitoring
    operation: Apply
    time: '2026-12-26T09:05:21Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: kubectl-create
    operation: Update
    time: '2026-12-26T09:05:15Z'
  name: monitoring
  resourceVersion: '292'
  uid: 4f73e717-1dac-412a-87e4-694e36a576c7
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    kubernetes.io/metadata.name: billing
    team: billing
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:team: {}
    manager: fleetns/fleet-agent/billing-and-invoicing-for-every-customer-of-the-northe~cc76b42d
    operation: Apply
    time: '2026-12-26T09:05:20Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: kubectl-create
    operation: Update
    time: '2026-12-26T09:05:15Z'
  name: billing
  resourceVersion: '280'
  uid: 453999e0-a4ff-41ea-b248-764a32cdc671
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    kubernetes.io/metadata.name: mail
    team: mail
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:team: {}
    manager: fleetns/fleet-agent/mail
    operation: Apply
    time: '2026-12-26T09:05:20Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: kubectl-create
    operation: Update
    time: '2026-12-26T09:05:15Z'
  name: mail
  resourceVersion: '281'
  uid: 3d18202e-9027-4cef-a34d-f2762b06b414
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    exposure: public
    kubernetes.io/metadata.name: ingress
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:exposure: {}
    manager: fleetns-pins
    operation: Apply
    time: '2026-12-26T09:05:19Z'
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:kubernetes.io/metadata.name: {}
    manager: kubectl-create
    operation: Update
    time: '2026-12-26T09:05:15Z'
  name: ingress
  resourceVersion: '242'
  uid: b08604ed-9513-4b13-a7ad-d39c3fb1e8c5
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: '2026-12-26T09:05:15Z'
  labels:
    kubernetes.io/metadata.name: legacy
    team: legacy
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:kubernetes.io/metadata.name: {}
    manager: fleetns-released
    operation: Apply
    time: '2026-12-26T09:05:15Z'
  name: legacy
  resourceVersion: '236'
  uid: 65ae2904-3c4f-4225-9ca3-1b41faf1f764
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
