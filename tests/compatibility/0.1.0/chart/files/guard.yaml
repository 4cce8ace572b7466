# The guard, as both `fleetns guard` and the Helm chart read it. Each of them fills in the $(...) of the match
# condition, and puts the settings in front of the variables, as literals:
#
#   floor            {label: lowest value}, for enforce and enforce-version where they have a floor
#   defaults         {label: the cluster's default}, for both
#   defaultsKnown    false when the defaults are only assumed
#   exempt           globs, joined by |, of the namespaces that have no floor
#   pins             [{namespaces, key, value}], the last pin first
#   allowUnlabelled  whether a new namespace may leave a label to the default
#
# There is no parameter object: while one is missing, the API server refuses administrators too.
# Fields that the server would default are spelt out, so that an installed policy compares equal.
failurePolicy: Fail
matchConstraints:
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [namespaces, namespaces/status, namespaces/finalize]
      scope: "*"
matchConditions:
  - name: confined-user
    expression: request.userInfo.username.startsWith($(ACCOUNT_PREFIX)) || request.userInfo.username in $(USERS)
variables:
  - name: creating
    expression: request.operation == 'CREATE'
  - name: before
    expression: "!variables.creating && has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
  - name: after
    expression: "has(object.metadata.labels) ? object.metadata.labels : {}"
  - name: isExempt
    expression: object.metadata.name.matches('^(' + variables.exempt.replace('*', '.*').replace('?', '.') + ')$')
  - name: matchingPins
    expression: |-
      variables.pins.filter(pin,
        object.metadata.name.matches('^(' + pin.namespaces.replace('*', '.*').replace('?', '.') + ')$'))
  - name: winningPins
    expression: variables.matchingPins.filter(pin, pin == variables.matchingPins.filter(p, p.key == pin.key)[0])
  - name: brokenPins
    expression: |-
      variables.winningPins.filter(pin,
        variables.after[?pin.key] != variables.before[?pin.key]
        && variables.after[?pin.key] != optional.of(pin.value))
  # PodSecurity.breaks_floor, in CEL. `rank` is the strictness of the floor, the old value and the new one.
  - name: brokenFloors
    expression: |-
      variables.floor.filter(key,
        !variables.isExempt
        && !(variables.creating && variables.allowUnlabelled && !(key in variables.after))
        && !variables.winningPins.exists(pin,
          pin.key == key && pin.value == variables.after[?key].orValue(variables.defaults[key]))
        && [
          [
            string(variables.floor[key]),
            variables.before[?key].orValue(variables.defaults[key]),
            variables.after[?key].orValue(variables.defaults[key])
          ].map(value, key.endsWith('-version')
            ? (value.matches('^v1[.](0|[1-9][0-9]{0,17})$') ? int(value.substring(3)) : 9223372036854775807)
            : (value == 'privileged' ? 0 : value == 'baseline' ? 1 : 2))
        ].exists(rank, rank[2] < rank[0] && (
          variables.creating
          || rank[2] < rank[1]
          || (!variables.defaultsKnown && !(key in variables.before)
            && variables.after[?key] == optional.of('privileged')))))
validations:
  - expression: size(variables.brokenPins) == 0
    message: the change contradicts a pinned label
    messageExpression: >-
      variables.brokenPins.map(pin, 'label ' + pin.key + ' is pinned to "' + pin.value + '"').join(', and ')
      + '. Leave it as it is, or ask an operator to change the pin.'
  - expression: size(variables.brokenFloors) == 0
    message: the change takes Pod Security below the floor
    messageExpression: >-
      variables.brokenFloors.map(key, 'label ' + key + ' would be '
      + variables.after[?key].orValue('absent, and so ' + variables.defaults[key])
      + ', below the floor of ' + variables.floor[key]).join(', and ')
      + '. Set it to the floor or above, or ask an operator to exempt the namespace.'
