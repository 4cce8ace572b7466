"""Namespaces that are large, slow or crowded."""

CASES = ()
