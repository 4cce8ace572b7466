apiVersion: fleetns.io/v1alpha1
kind: NamespaceRepo
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: fleet-agent
  namespace: cattle-fleet-system
spec:
  repo: fleet-agent
  source: BundleDeployments in cluster-one
status:
  bundles: 2
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:20Z'
    message: the repo has been read
    observedGeneration: 1
    reason: Fetched
    status: 'True'
    type: Ready
  observedGeneration: 1
  readyBundles: 2
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceRepo
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: platform-services-for-every-cluster-in-the-northern-data-centre
  namespace: cattle-fleet-system
spec:
  branch: master
  repo: platform-services-for-every-cluster-in-the-northern-data-centre
  source: file:///repos/platform-services-for-every-cluster-in-the-northern-data-centre
status:
  bundles: 1
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:21Z'
    message: the repo has been read
    observedGeneration: 1
    reason: Fetched
    status: 'True'
    type: Ready
  observedGeneration: 1
  readyBundles: 1
  revision: af48ad6316d9f7b16e7fcb0d72fd76ee56c860a8
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceRepo
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: shop
  namespace: cattle-fleet-system
spec:
  branch: master
  repo: shop
  source: file:///repos/shop
status:
  bundles: 3
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:20Z'
    message: the repo has been read
    observedGeneration: 1
    reason: Fetched
    status: 'True'
    type: Ready
  observedGeneration: 1
  readyBundles: 3
  revision: 7c02dd9c1c84f4a43a9797c2b133fccd11e3d894
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceBundle
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: billing-and-invoicing-for-every-customer-of-the-northern-data-centre
  namespace: cattle-fleet-system
spec:
  bundle: billing-and-invoicing-for-every-customer-of-the-northern-data-centre
  labels:
    team: billing
  namespace: billing
  path: .
  repo: fleet-agent
status:
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:20Z'
    message: the namespace has what git declares
    observedGeneration: 1
    reason: Applied
    status: 'True'
    type: Ready
  heldLabels:
  - team
  identity: system:serviceaccount:cattle-fleet-system:fleet-default
  observedGeneration: 1
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceBundle
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: mail
  namespace: cattle-fleet-system
spec:
  bundle: mail
  labels:
    team: mail
  namespace: mail
  path: .
  repo: fleet-agent
status:
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:20Z'
    message: the namespace has what git declares
    observedGeneration: 1
    reason: Applied
    status: 'True'
    type: Ready
  heldLabels:
  - team
  identity: system:serviceaccount:cattle-fleet-system:fleet-default
  observedGeneration: 1
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceBundle
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: monitoring
  namespace: cattle-fleet-system
spec:
  bundle: monitoring
  labels:
    team: platform
  namespace: monitoring
  path: monitoring
  repo: platform-services-for-every-cluster-in-the-northern-data-centre
status:
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:21Z'
    message: the namespace has what git declares
    observedGeneration: 1
    reason: Applied
    status: 'True'
    type: Ready
  heldLabels:
  - team
  identity: system:serviceaccount:cattle-fleet-system:fleet-default
  lastAppliedRevision: af48ad6316d9f7b16e7fcb0d72fd76ee56c860a8
  lastAttemptedRevision: af48ad6316d9f7b16e7fcb0d72fd76ee56c860a8
  observedGeneration: 1
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceBundle
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: shop-archive
  namespace: cattle-fleet-system
spec:
  bundle: shop-archive
  keepResources: true
  labels:
    retention: long
  namespace: archive
  path: archive
  repo: shop
status:
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:20Z'
    message: the namespace has what git declares
    observedGeneration: 1
    reason: Applied
    status: 'True'
    type: Ready
  heldLabels:
  - retention
  identity: system:serviceaccount:cattle-fleet-system:fleet-default
  lastAppliedRevision: 7c02dd9c1c84f4a43a9797c2b133fccd11e3d894
  lastAttemptedRevision: 7c02dd9c1c84f4a43a9797c2b133fccd11e3d894
  observedGeneration: 1
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceBundle
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: shop-search
  namespace: cattle-fleet-system
spec:
  bundle: shop-search
  labels:
    team: search
  namespace: search
  path: search
  repo: shop
status:
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:20Z'
    message: the namespace has what git declares
    observedGeneration: 1
    reason: Applied
    status: 'True'
    type: Ready
  heldLabels:
  - team
  identity: system:serviceaccount:cattle-fleet-system:fleet-default
  lastAppliedRevision: 7c02dd9c1c84f4a43a9797c2b133fccd11e3d894
  lastAttemptedRevision: 7c02dd9c1c84f4a43a9797c2b133fccd11e3d894
  observedGeneration: 1
---
apiVersion: fleetns.io/v1alpha1
kind: NamespaceBundle
metadata:
  labels:
    app.kubernetes.io/name: fleetns
  name: shop-web
  namespace: cattle-fleet-system
spec:
  annotations:
    example.com/owner: web@example.com
  bundle: shop-web
  labels:
    pod-security.kubernetes.io/enforce: restricted
    team: web
  namespace: web
  path: web
  repo: shop
  serviceAccount: web-team
status:
  conditions:
  - lastTransitionTime: '2026-12-26T09:05:20Z'
    message: the namespace has what git declares
    observedGeneration: 1
    reason: Applied
    status: 'True'
    type: Ready
  heldAnnotations:
  - example.com/owner
  heldLabels:
  - pod-security.kubernetes.io/enforce
  - team
  identity: system:serviceaccount:cattle-fleet-system:web-team
  lastAppliedRevision: 7c02dd9c1c84f4a43a9797c2b133fccd11e3d894
  lastAttemptedRevision: 7c02dd9c1c84f4a43a9797c2b133fccd11e3d894
  observedGeneration: 1
