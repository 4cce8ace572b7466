"""Judging workloads by the Pod Security Standards, and suggesting the levels that they pass."""
