"""Pod Security levels: what labels mean on a cluster, and the floor below which no bundle may go."""
