"""Bringing namespaces into line: plan, record, write."""
