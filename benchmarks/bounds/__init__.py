"""Conditions under which the sidecar must stay within the chart's limits. Each case yields its rows."""

from importlib import import_module

_MODULES = ("remotes", "inputs", "loop")


def cases():
    """By name, from the `CASES` of each module."""
    modules = (import_module(f"{__name__}.{name}") for name in _MODULES)
    return {case.__name__: case for module in modules for case in module.CASES}
