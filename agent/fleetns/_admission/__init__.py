"""Admission policies that the API server enforces for fleetns, as manifests. Pure."""
