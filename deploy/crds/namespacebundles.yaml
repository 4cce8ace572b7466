apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacebundles.fleetns.io
  labels:
    app.kubernetes.io/name: fleetns
spec:
  group: fleetns.io
  scope: Namespaced
  names:
    kind: NamespaceBundle
    plural: namespacebundles
    singular: namespacebundle
    shortNames: [nsb]
    categories: [fleetns]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Repo, type: string, jsonPath: .spec.repo}
        - {name: Target, type: string, jsonPath: .spec.namespace}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Identity, type: string, jsonPath: .status.identity, priority: 1}
        - {name: Revision, type: string, jsonPath: .status.lastAppliedRevision, priority: 1}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A report on one bundle that declares or owns keys, or is broken, written by fleetns. Editing it changes no
            namespace. It has Fleet's name for the bundle, with a suffix if another repo has taken that. The lists in
            its status are cut at 50 entries.
          type: object
          properties:
            spec:
              description: What git declares.
              type: object
              required: [repo, bundle]
              properties:
                repo: {type: string}
                bundle: {type: string}
                path: {type: string}
                namespace: {type: string}
                serviceAccount: {type: string}
                labels: {type: object, additionalProperties: {type: string}}
                annotations: {type: object, additionalProperties: {type: string}}
                paused: {type: boolean}
                keepResources: {type: boolean}
                origins:
                  description: Where each key is declared.
                  type: array
                  items:
                    type: object
                    required: [field, key]
                    properties:
                      field: {type: string}
                      key: {type: string}
                      file: {type: string}
                      line: {type: integer}
                      customization: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                lastAttemptedRevision:
                  description: The commit at which this report last changed.
                  type: string
                lastAppliedRevision:
                  description: The commit at which it last changed and was ready.
                  type: string
                identity:
                  description: The user that writes for this bundle, or "fleetns" for fleetns itself.
                  type: string
                heldLabels: {description: The labels that the bundle owns., type: array, items: {type: string}}
                heldAnnotations: {description: The annotations that it owns., type: array, items: {type: string}}
                changes:
                  description: Changes that are still to be made.
                  type: array
                  items:
                    type: object
                    required: [namespace, field, key, action]
                    properties:
                      namespace: {type: string}
                      field: {type: string}
                      key: {type: string}
                      action: {type: string}
                      old: {type: string}
                      new: {type: string}
                      podSecurity: {type: string}
                violations:
                  description: What its held level waits for or, in a dry run, what its stricter level would refuse.
                  type: array
                  items:
                    type: object
                    required: [namespace, kind, name, level, check, field, detail]
                    properties:
                      namespace: {type: string}
                      kind: {type: string}
                      name: {type: string}
                      level: {type: string}
                      check: {type: string}
                      container: {type: string}
                      field: {type: string}
                      detail: {type: string}
                      foundIn: {type: string}
                omittedViolations:
                  description: How many more there are.
                  type: integer
                warnings: {type: array, items: {type: string}}
                errors: {type: array, items: {type: string}}
                notes:
                  description: Its errors, waits and warnings with a reason each, and why keys in its file do not apply here.
                  type: array
                  items:
                    type: object
                    required: [reason, message]
                    properties:
                      bundle: {type: string}
                      namespace: {type: string}
                      reason: {type: string}
                      message: {type: string}
                conditions:
                  description: >-
                    Ready is True once the API server has shown the keys, and Unknown while the bundle is paused. While
                    it is False there is also Reconciling, if the cause may pass by itself, or Stalled, if somebody must act.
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
