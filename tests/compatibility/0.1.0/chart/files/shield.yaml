# The shield, as both `fleetns shield` and the Helm chart read it. Each of them fills in the $(...).
# Fields that the server would default are spelt out, so that an installed policy compares equal.
failurePolicy: Ignore
reinvocationPolicy: Never
matchConstraints:
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [namespaces]
      scope: "*"
matchConditions:
  - name: account-of-the-agent
    expression: request.userInfo.username.startsWith($(ACCOUNT_PREFIX))
  # Helm, kubectl and fleetns use the same accounts, and all name a field manager. Fleet's namespace sync does not.
  - name: no-field-manager
    expression: "!has(request.options.fieldManager)"
  - name: fleetns-holds-a-key
    expression: |-
      has(oldObject.metadata.managedFields) && oldObject.metadata.managedFields.exists(entry,
        has(entry.manager)
        && (entry.manager.startsWith('fleetns/') || entry.manager in ['fleetns-pins', 'fleetns-restored']))
mutations:
  # Without managedFields the keys would survive, but lose their owners.
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        [
          JSONPatch{op: 'add', path: '/metadata/labels', value: oldObject.metadata.?labels.orValue({})},
          JSONPatch{op: 'add', path: '/metadata/annotations', value: oldObject.metadata.?annotations.orValue({})},
          JSONPatch{op: 'add', path: '/metadata/managedFields', value: oldObject.metadata.managedFields}
        ]
