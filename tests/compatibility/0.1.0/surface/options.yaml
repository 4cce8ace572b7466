cluster:
  agent_namespace: null
  kubeconfig: null
  context: null
  api_client: null
input:
  name: null
  branch: null
  revision: null
  paths: []
  service_account: null
  config: []
  cluster_name: null
  cluster_labels: {}
  cluster_groups: []
  create_namespaces: false
  allow_empty: false
  never_as_self: false
  prune_leftovers: false
  from_fleet: null
  upstream_kubeconfig: null
  from_agent: false
  progress: null
