# With the bodies of namespace writes, a version that a watch saw can be matched with its request.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - level: RequestResponse
    verbs: [create, update, patch]
    resources: [{group: "", resources: [namespaces]}]
  - level: Metadata
