"""Keeps Kubernetes namespaces labelled and annotated as the fleet.yaml files in git say.

The names in `__all__`, and `fleetns.testing`, are the public interface. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fleetns._model.declarations import Declaration as Bundle
from fleetns._model.keys import Field
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.results import (
    Action,
    Change,
    ClusterChanges,
    Comparison,
    Effect,
    Pending,
    Rendering,
    Result,
)
from fleetns._model.version import __version__

# Imported on first use: the Kubernetes client alone takes half a second.
_LAZY = {
    "Agent": "_sidecar.agent",
    "compare": "_engine.offline",
    "render": "_engine.offline",
    "diff": "_engine.online",
    "release": "_engine.online",
    "sync": "_engine.online",
}

if TYPE_CHECKING:
    from fleetns._engine.offline import compare, render
    from fleetns._engine.online import diff, release, sync
    from fleetns._sidecar.agent import Agent
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'fleetns' has no attribute {name!r}")
        return getattr(import_module(f"fleetns.{_LAZY[name]}"), name)


__all__ = [
    "Action",
    "Agent",
    "Bundle",
    "Change",
    "ClusterChanges",
    "Comparison",
    "Effect",
    "Field",
    "FleetnsError",
    "Pending",
    "Problem",
    "Rendering",
    "Result",
    "__version__",
    "compare",
    "diff",
    "release",
    "render",
    "sync",
]
