"""Kubernetes Events."""

import logging
from datetime import UTC, datetime
from hashlib import sha256

from fleetns._kube.client import MERGE, ApiError, Json, Kube

_log = logging.getLogger("fleetns.events")

_LONGEST_MESSAGE = 1024
_REMEMBERED = 2048


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def reference_to(obj: Json) -> Json:
    """An Event's `involvedObject`, for an object that has its `apiVersion` and `kind`."""
    metadata = {
        name: value for name, value in obj["metadata"].items() if name in ("name", "namespace", "uid")
    }
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **metadata}


class Recorder:
    """Repeats of an Event raise its count. Events are a courtesy, so a failure is only logged."""

    def __init__(self, kube: Kube, component: str = "fleetns") -> None:
        self._kube = kube
        self._component = component
        self._counts: dict[str, int] = {}

    def record(self, about: Json, reason: str, message: str, *, warning: bool = False) -> None:
        """The Event goes in the namespace of `about`, or in `default` for an object that has none."""
        digest = sha256(repr((about, reason, message)).encode()).hexdigest()[:16]
        name = f"{about['name'][:200].rstrip('.-')}.{digest}"
        path = f"/api/v1/namespaces/{about.get('namespace', 'default')}/events"
        if len(self._counts) > _REMEMBERED:
            self._counts.clear()
        count = self._counts[name] = self._counts.get(name, 0) + 1
        latest = {"count": count, "lastTimestamp": timestamp()}
        event = {
            "metadata": {"name": name},
            "involvedObject": about,
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": self._component},
            "firstTimestamp": latest["lastTimestamp"],
            **latest,
        }
        try:
            try:
                self._kube.request("POST", path, event)
            except ApiError as error:
                if error.status != 409:
                    raise
                self._kube.request("PATCH", f"{path}/{name}", latest, content_type=MERGE)
        except ApiError as error:
            _log.warning("cannot record the event %s: %s", reason, error)
