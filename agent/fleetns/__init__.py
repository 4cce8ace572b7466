"""Keeps Kubernetes namespaces labelled and annotated as the fleet.yaml files in git say."""
