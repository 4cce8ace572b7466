# The shield's policy, as both `fleetns shield` and the Helm chart read it. Each of them fills in the $(...).
# updates.py does the same for the webhook.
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
  # They use the same accounts, and always name their field manager.
  - name: neither-fleetns-nor-kubectl
    expression: "!has(request.options.fieldManager) || !request.options.fieldManager.matches('^(fleetns($|[/-])|kubectl)')"
  - name: fleetns-holds-a-key
    expression: |-
      has(oldObject.metadata.managedFields) && oldObject.metadata.managedFields.exists(entry,
        has(entry.manager)
        && (entry.manager.startsWith('fleetns/') || entry.manager in ['fleetns-pins', 'fleetns-restored']))
variables:
  - name: manager
    expression: "has(request.options.fieldManager) ? request.options.fieldManager : ''"
  - name: before
    expression: "{'labels': oldObject.metadata.?labels.orValue({}), 'annotations': oldObject.metadata.?annotations.orValue({})}"
  - name: after
    expression: "{'labels': object.metadata.?labels.orValue({}), 'annotations': object.metadata.?annotations.orValue({})}"
  # By map: the removed keys to put back, which are all but those that the writer alone held.
  - name: kept
    expression: |-
      variables.before.transformMap(field, keys, keys.filter(key, !(key in variables.after[field]) && [
        oldObject.metadata.managedFields.filter(entry,
          entry.?fieldsV1[?'f:metadata'][?('f:' + field)][?('f:' + key)].hasValue())
      ].all(holders, size(holders) == 0 || holders.exists(entry, entry.?manager.orValue('') != variables.manager))))
  - name: keepsAny
    expression: variables.kept.exists(field, size(variables.kept[field]) > 0)
  # By map: the keys that the write still changes or removes.
  - name: taken
    expression: |-
      variables.before.transformMap(field, keys, keys.filter(key,
        !(key in variables.kept[field]) && variables.after[field][?key] != keys[?key]))
  # Released agents name no field manager. Later ones apply the two maps under this name.
  - name: undo
    expression: |-
      variables.manager in ['', 'fleet-agent-namespace-metadata'] || variables.keepsAny && variables.after.all(field, keys,
        size(variables.taken[field]) == 0 && keys.all(key, key in variables.before[field]))
  # The server has already struck the removed keys from their owners' entries. These are the old ones, less what is taken.
  - name: owners
    expression: |-
      oldObject.metadata.managedFields.filter(entry,
        entry.?manager.orValue('') != variables.manager && variables.kept.exists(field, keys, keys.exists(key,
          entry.?fieldsV1[?'f:metadata'][?('f:' + field)][?('f:' + key)].hasValue()))
      ).map(entry, entry.transformMap(part, value, part != 'fieldsV1' ? value : dyn(
        value.transformMap(section, maps, maps.transformMap(map, held, held.transformMap(name, leaf,
          !variables.taken.exists(field, keys, 'f:' + field == map && keys.exists(key, 'f:' + key == name)),
          leaf))))))
mutations:
  # Without managedFields the keys would survive, but lose their owners.
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        variables.undo ? [
          JSONPatch{op: 'add', path: '/metadata/labels', value: variables.before.labels},
          JSONPatch{op: 'add', path: '/metadata/annotations', value: variables.before.annotations},
          JSONPatch{op: 'add', path: '/metadata/managedFields', value: oldObject.metadata.managedFields}
        ] : !variables.keepsAny ? [] : [
          JSONPatch{op: 'add', path: '/metadata/annotations', value: variables.after.annotations},
          JSONPatch{op: 'add', path: '/metadata/managedFields', value: variables.owners
            + object.metadata.?managedFields.orValue([]).filter(entry, !variables.owners.exists(owner,
              owner.?manager == entry.?manager && owner.operation == entry.operation
              && owner.?subresource == entry.?subresource))}
        ] + variables.kept.labels.map(key, JSONPatch{
          op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey(key), value: variables.before.labels[key]
        }) + variables.kept.annotations.map(key, JSONPatch{
          op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(key), value: variables.before.annotations[key]
        })
