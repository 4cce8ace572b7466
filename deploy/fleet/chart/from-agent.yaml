# The source: the bundles that Fleet has given this cluster.
source:
  mode: fromAgent
