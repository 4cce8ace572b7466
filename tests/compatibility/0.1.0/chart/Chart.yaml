apiVersion: v2
name: fleetns
description: Keeps Kubernetes namespaces labelled and annotated as the fleet.yaml files in git say.
type: application
version: 0.1.0
