apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacerepos.fleetns.io
  labels:
    app.kubernetes.io/name: fleetns
spec:
  group: fleetns.io
  scope: Namespaced
  names:
    kind: NamespaceRepo
    plural: namespacerepos
    singular: namespacerepo
    shortNames: [nsr]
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
        - {name: Revision, type: string, jsonPath: .status.revision}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A report on one repo, written by fleetns. Editing it changes no namespace. While a pin cannot be written,
            one named pins.fleetns.io has the error.
          type: object
          properties:
            spec:
              type: object
              required: [repo]
              properties:
                repo: {type: string}
                source:
                  description: The URL, without credentials, or the directory.
                  type: string
                branch: {type: string}
                revision: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                revision:
                  description: The commit last fetched.
                  type: string
                bundles: {type: integer}
                readyBundles: {type: integer}
                heldPrunes:
                  description: Bundles of which a prune is held.
                  type: array
                  items: {type: string}
                warnings: {type: array, items: {type: string}}
                errors: {type: array, items: {type: string}}
                notes:
                  description: Why keys do not reach a namespace, with a reason each, where no NamespaceBundle says so.
                  type: array
                  items:
                    type: object
                    required: [reason, message]
                    properties:
                      bundle: {type: string}
                      namespace: {type: string}
                      reason: {type: string}
                      message: {type: string}
                omittedNotes:
                  description: How many more there are.
                  type: integer
                dryRun: {type: boolean}
                managedBy:
                  description: The command that last reported, run or sync.
                  type: string
                conditions:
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
