apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacesummaries.fleetns.io
  labels:
    app.kubernetes.io/name: fleetns
spec:
  group: fleetns.io
  scope: Namespaced
  names:
    kind: NamespaceSummary
    plural: namespacesummaries
    singular: namespacesummary
    categories: [fleetns]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Bundles, type: integer, jsonPath: .status.bundles}
        - {name: Ready-Bundles, type: integer, jsonPath: .status.readyBundles}
        - {name: Failing-Bundles, type: integer, jsonPath: .status.failingBundles}
        - {name: Dry-Run, type: boolean, jsonPath: .status.dryRun}
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: Restricted, type: integer, jsonPath: .status.namespaces.restricted, priority: 1}
        - {name: Baseline, type: integer, jsonPath: .status.namespaces.baseline, priority: 1}
        - {name: Privileged, type: integer, jsonPath: .status.namespaces.privileged, priority: 1}
        - {name: Unset, type: integer, jsonPath: .status.namespaces.unset, priority: 1}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A report on the whole cluster. The sidecar fills in the one named fleetns in the agent's namespace, and
            never creates it. Deployed by Fleet, it shows failures on the management cluster's Bundle.
          type: object
          properties:
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                version:
                  description: That of the fleetns which leads.
                  type: string
                source:
                  description: Where the bundles come from, which is files, fromFleet or fromAgent.
                  type: string
                dryRun: {type: boolean}
                bundles:
                  description: Those that declare or hold keys. The ones neither ready nor failing wait, are paused or are in a dry run.
                  type: integer
                readyBundles: {type: integer}
                failingBundles: {type: integer}
                namespaces:
                  description: All the cluster's namespaces, by their Pod Security enforce label.
                  type: object
                  properties:
                    restricted: {type: integer}
                    baseline: {type: integer}
                    privileged: {type: integer}
                    unset: {type: integer}
                conditions:
                  description: >-
                    Ready becomes False 2 seconds after an error that needs somebody to act, with Stalled, or after 15
                    seconds of one that may pass by itself, with Reconciling. Only the sidecar's own repos count.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
