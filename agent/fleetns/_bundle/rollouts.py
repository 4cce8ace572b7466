"""Why Fleet has not deployed a BundleDeployment. One that is merely on its way has no reason."""

from collections.abc import Mapping
from typing import Any

from fleetns._config.syntax import Fault, shortened

_ROOM = 400
_HALTS = {
    "paused": Fault("it is paused", "Unpause its GitRepo, its fleet file or the Cluster."),
    "offSchedule": Fault("the cluster is outside its Schedule", "Wait for the next window."),
    "waitingForValues": Fault(
        "it waits for the Secret that holds its Helm values",
        "See the Bundle's status on the management cluster.",
    ),
}
_HELD_BACK = Fault(
    "its rollout has not reached this cluster",
    "See the Bundle's rolloutStrategy, and which other clusters are not ready.",
)
STALLED = Fault(
    "it gives no reason, as when a Namespace manifest conflicts with a key that fleetns holds",
    "fleetns lets go of all but pod-security and pinned labels. "
    "If a manifest sets one of those, make it agree. The Fleet agent's log has the error.",
)


def telling_status(deployment: Mapping[str, Any]) -> dict[str, Any]:
    """The part of the status that `obstacle` goes by. It stays empty through a healthy rollout."""
    status = deployment.get("status") or {}
    if _halt(deployment):
        return {"appliedDeploymentID": status.get("appliedDeploymentID")}
    if condition := _failure(deployment):
        message = shortened(" ".join(str(condition.get("message") or "").split()), _ROOM)
        return {"conditions": [{"type": condition["type"], "status": "False", "message": message}]}
    return {}


def _failure(deployment: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The condition that has the agent's error, unless the agent has been told to stop trying."""
    conditions = () if _halt(deployment) else (deployment.get("status") or {}).get("conditions") or ()
    failing = {c.get("type"): c for c in conditions if isinstance(c, Mapping) and c.get("status") == "False"}
    # Installed has the errors that the agent does not retry, and is out of date while Deployed is False.
    return failing.get("Deployed") or failing.get("Installed")


def awaited_version(deployment: Mapping[str, Any]) -> str:
    """The one that the agent has yet to apply, though it reports success. It does so of Helm's conflicts."""
    status, version = deployment.get("status") or {}, (deployment.get("spec") or {}).get("deploymentID")
    conditions = (each for each in status.get("conditions") or () if isinstance(each, Mapping))
    seems_well = any((each.get("type"), each.get("status")) == ("Deployed", "True") for each in conditions)
    is_awaited = seems_well and not _halt(deployment) and status.get("appliedDeploymentID") != version
    return str(version or "") if is_awaited else ""


def obstacle(deployment: Mapping[str, Any]) -> Fault | None:
    spec, status = deployment.get("spec") or {}, telling_status(deployment)
    newest = spec.get("stagedDeploymentID") or spec.get("deploymentID")
    if halt := _halt(deployment):
        return None if status["appliedDeploymentID"] == newest else halt
    if newest != spec.get("deploymentID"):
        return _HELD_BACK
    for condition in status.get("conditions", ()):
        message = condition["message"] or f"its condition {condition['type']} is False"
        return Fault(message, "That is Fleet's reason; the Bundle on the management cluster has it in full.")
    return None


def _halt(deployment: Mapping[str, Any]) -> Fault | None:
    spec = deployment.get("spec") or {}
    return next((fault for field, fault in _HALTS.items() if spec.get(field)), None)
