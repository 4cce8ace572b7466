image: ''
imagePullSecrets: []
placement: standalone
dryRun: false
source:
  mode: files
  fleetNamespace: ''
  upstreamKubeconfigSecret: ''
  clusterName: ''
config: []
settings: {}
admissionConfiguration: ''
createNamespaces: false
rbac:
  impersonate:
  - fleet-default
  writeAsSelf: true
  secrets: []
service:
  enabled: false
shield:
  enabled: false
mutatingPolicyVersion: v1
guard:
  enabled: false
  audit: true
  allowUnlabelled: false
podContract:
  enabled: false
identity:
  enabled: false
  user: fleetns
approver:
  enabled: false
extraArgs: []
env: {}
resources:
  requests:
    cpu: 25m
    memory: 96Mi
  limits:
    memory: 192Mi
scratchSize: 1Gi
replicas: 1
nodeSelector: {}
tolerations: []
