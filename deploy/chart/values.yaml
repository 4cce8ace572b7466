# Install the chart into the Fleet agent's namespace: the accounts that fleetns writes as are looked up there.

# The image that you built from the Dockerfile and pushed, best by digest. Required: none is published.
# One that names no registry comes from global.cattle.systemDefaultRegistry, if that is set.
image: ""
# Names of Secrets. Fleet's pod keeps its own, so these serve the standalone Deployment and the approver.
imagePullSecrets: []

# Where the container runs:
#   standalone  in a Deployment of its own, as the account `fleetns`
#   injected    in the Fleet agent's pods, added by a MutatingAdmissionPolicy
#   patched     in the Fleet agent's pods, added by you with deploy/sidecar
placement: standalone

# true: report what would change, and write no namespace. false: write.
# Left unset, an installation stays as it is, and startAsDryRun decides for a new one.
dryRun: null
startAsDryRun: false

source:
  # files: the GitRepos in `config`. fromFleet: Fleet's own GitRepos. fromAgent: the agent's BundleDeployments.
  mode: files
  # For fromFleet: the namespace of the management cluster that holds the GitRepos.
  fleetNamespace: ""
  # For fromFleet on a downstream cluster: a Secret here whose key `kubeconfig` reaches the management cluster.
  upstreamKubeconfigSecret: ""
  # For fromFleet on the management cluster: the namespaces that BundleNamespaceMappings bring bundles from.
  mappedNamespaces: []
  # Which of Fleet's Clusters this is. For `files`, global.fleet.clusterLabels gives its labels, though
  # Fleet 0.16.1 does not fill that in by itself.
  clusterName: ""

# GitRepo, Policy, GitRepoRestriction, Cluster and ClusterGroup documents: a list, or the text of a YAML file
# (--set-file config=gitrepos.yaml).
config: []

# The `spec` of the Settings document: podSecurity and pins. The guard is made from the same values.
settings: {}

# The API server's PodSecurityConfiguration, bare, inline in an AdmissionConfiguration or in Rancher's template: an
# object, or the text of the file (--set-file admissionConfiguration=admission.yaml).
admissionConfiguration: ""

# Create a missing namespace, with its labels, as the bundle's account.
createNamespaces: false

rbac:
  # The service accounts of this namespace that fleetns may write as. In Fleet's pod with no identity, fleetns is
  # cluster admin whatever these values say.
  impersonate: [fleet-default]
  # Let fleetns patch any namespace as itself, for bundles that resolve to no account. With false such a bundle
  # fails, and fleetns may patch only the pinned namespaces, or all of them if a pin has a glob.
  writeAsSelf: true
  # Secrets that GitRepos in `config` name: NAME in this namespace, or NAMESPACE/NAME.
  # `gitcredential` and `gitjob-webhook` in this namespace are always readable. One that may not be read counts as
  # absent, so list NAMESPACE/gitcredential if a GitRepo of another namespace relies on it.
  secrets: []

# The Service `fleetns`, port 8090, for /webhook and /metrics.
service:
  enabled: false

# For the Prometheus Operator. `labels` go on the object, for the selectors of your Prometheus.
serviceMonitor:
  # Needs service.enabled.
  enabled: false
  labels: {}
# The alerts in files/alerts.yaml, for this installation alone.
prometheusRule:
  enabled: false
  labels: {}

# Stops the Fleet agent deleting other people's keys where fleetns holds one.
shield:
  # As a MutatingAdmissionPolicy.
  enabled: false
  # As a webhook, whatever `enabled` above says. It also gives a new namespace its keys.
  webhook:
    enabled: false
    # The API server must be able to reach the pods on it.
    port: 8443
    # The chart makes a certificate for ten years, and keeps it. Change this to any other text to get a new one.
    # The previous one stays trusted until the next renewal, so if a key has leaked, renew twice, minutes apart.
    # The key is in the Secret fleetns-shield, and in Helm's record of the release.
    renewal: ""
    # Have cert-manager issue it instead. Do so if you deploy the output of `helm template`.
    certManager:
      enabled: false
      # An issuer that fills in ca.crt, as {kind, name}. With none, the chart adds one.
      issuerRef: {}

# For the shield's policy and the injector. Kubernetes serves v1 from 1.36, and v1beta1, if switched on, from 1.34.
# That takes --feature-gates=MutatingAdmissionPolicy=true and
# --runtime-config=admissionregistration.k8s.io/v1beta1=true on the API server.
mutatingPolicyVersion: v1

# Makes the API server hold the floor and the pins against every account of this namespace.
guard:
  enabled: false
  # Warn instead of refusing.
  audit: true
  # Admit a new namespace with no Pod Security labels, even if the cluster's default is below the floor.
  allowUnlabelled: false

# Admits a pod under the account `fleetns` only as this chart describes it, and lets fleetns write no ConfigMap but
# its ledger. Standalone only. It also refuses `kubectl debug`, and a pod to which a webhook has added a proxy or a
# variable. It cannot stop `kubectl exec`, a token requested for the account, an edit of the ConfigMap fleetns-config,
# or a tag that moves, so name the image by digest.
podContract:
  enabled: false

# Use the pod's account only to ask for a client certificate, and do all else as this user.
identity:
  enabled: false
  # Kubernetes cannot tell it from a person of the same name.
  user: fleetns

# A second Deployment, with its own account, that approves those requests.
approver:
  enabled: false

# Further arguments of `fleetns run`, such as --prune-leftovers. Neither these, nor the variables, volumes and
# resources below, reach a container that you patch in.
extraArgs: []
# Environment variables by name, such as HTTPS_PROXY.
env: {}
# As in a pod: further variables, such as one with valueFrom, and further volumes with their mounts.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# With the shield's webhook, this memory becomes 144Mi and 240Mi, unless you change either figure.
resources:
  requests: {cpu: 25m, memory: 96Mi}
  limits: {memory: 192Mi}
# The room for clones.
scratchSize: 1Gi

# For the standalone Deployment. One replica writes, and all of them serve the shield's webhook.
replicas: 1
# Lets a drain evict one replica at a time. Standalone only.
podDisruptionBudget:
  enabled: false
# With none, replicas prefer different nodes.
topologySpreadConstraints: []

# For the standalone Deployment and the approver. The pods always ask for Linux, and tolerate Rancher's taint on it.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
