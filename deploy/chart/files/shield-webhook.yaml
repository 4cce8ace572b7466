# The shield's webhook, as both `fleetns shield` and the Helm chart read it. Each of them fills in the $(...), and adds
# clientConfig. Fields that the server would default are spelt out, so that an installed webhook compares equal.
name: shield.fleetns.io
admissionReviewVersions: [v1]
failurePolicy: Ignore
sideEffects: None
# A new namespace may wait 3 s for its bundle.
timeoutSeconds: 5
reinvocationPolicy: Never
matchPolicy: Equivalent
namespaceSelector: {}
objectSelector: {}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [namespaces]
    scope: "*"
matchConditions:
  - name: account-of-the-agent
    expression: request.userInfo.username.startsWith($(ACCOUNT_PREFIX))
  - name: not-the-agents-namespace
    expression: object.metadata.name != $(NAMESPACE)
  # fleetns writes as the same accounts, and always names its field manager.
  - name: not-fleetns
    expression: "!has(request.options.fieldManager) || !request.options.fieldManager.matches('^fleetns($|[/-])')"
