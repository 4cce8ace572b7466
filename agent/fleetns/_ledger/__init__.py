"""What is remembered in the cluster."""
