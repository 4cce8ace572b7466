"""Pod Security: what labels mean on a cluster, the floor, and which level a pod passes."""
