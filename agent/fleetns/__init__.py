"""Keeps Kubernetes namespaces labelled and annotated as the fleet.yaml files in git say.

The names in `__all__`, and `fleetns.testing`, are the public interface. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fleetns._model.audits import Audit, NamespaceAudit, Violation, Workload, WorkloadViolation
from fleetns._model.contexts import ContextResult
from fleetns._model.declarations import Declaration as Bundle
from fleetns._model.declarations import Origin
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
    "Agent": "_api.agent",
    "audit": "_api.audit",
    "read_contexts": "_api.contexts",
    "doctor": "_api.doctor",
    "status": "_api.inspection",
    "compare": "_api.offline",
    "render": "_api.offline",
    "diff": "_api.online",
    "release": "_api.online",
    "sync": "_api.online",
    "Diagnosis": "_doctor.remarks",
    "Remark": "_doctor.remarks",
    **dict.fromkeys(("BundleStatus", "KeyStatus", "NamespaceStatus", "RepoStatus", "Status"), "_status.rows"),
}

if TYPE_CHECKING:
    from fleetns._api.agent import Agent
    from fleetns._api.audit import audit
    from fleetns._api.contexts import read_contexts
    from fleetns._api.doctor import doctor
    from fleetns._api.inspection import status
    from fleetns._api.offline import compare, render
    from fleetns._api.online import diff, release, sync
    from fleetns._doctor.remarks import Diagnosis, Remark
    from fleetns._status.rows import BundleStatus, KeyStatus, NamespaceStatus, RepoStatus, Status
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'fleetns' has no attribute {name!r}")
        return getattr(import_module(f"fleetns.{_LAZY[name]}"), name)


__all__ = [
    "Action",
    "Agent",
    "Audit",
    "Bundle",
    "BundleStatus",
    "Change",
    "ClusterChanges",
    "Comparison",
    "ContextResult",
    "Diagnosis",
    "Effect",
    "Field",
    "FleetnsError",
    "KeyStatus",
    "NamespaceAudit",
    "NamespaceStatus",
    "Origin",
    "Pending",
    "Problem",
    "Remark",
    "Rendering",
    "RepoStatus",
    "Result",
    "Status",
    "Violation",
    "Workload",
    "WorkloadViolation",
    "__version__",
    "audit",
    "compare",
    "diff",
    "doctor",
    "read_contexts",
    "release",
    "render",
    "status",
    "sync",
]
