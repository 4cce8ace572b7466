"""Fills in the NamespaceSummary, where somebody has made one."""

import logging
import threading
import time
from collections.abc import Callable

from fleetns._config.flags import Flags
from fleetns._kube.client import JSON_PATCH, ApiError, Json, Kube
from fleetns._kube.events import timestamp
from fleetns._kube.watch import Mirror
from fleetns._status.health import Health
from fleetns._status.objects import ready_condition, unstamped
from fleetns._status.resources import GROUP_VERSION
from fleetns._status.summary import NAME, PLURAL, Debounce, summary_status

_log = logging.getLogger("fleetns")

_TICK = 1.0
_LOOK_AGAIN = 15.0
_LONGEST_BACKOFF = 30.0


class SummaryWriter:
    def __init__(
        self,
        kube: Kube,
        namespace: str,
        flags: Flags,
        health: Callable[[], Health],
        leading: Callable[[], bool],
        *,
        dry_run: bool,
    ) -> None:
        self._kube = kube
        self._path = f"/apis/{GROUP_VERSION}/namespaces/{namespace}/{PLURAL}"
        self._source = "fromAgent" if flags.from_agent else "fromFleet" if flags.from_fleet else "files"
        self._health = health
        self._leading = leading
        self._dry_run = dry_run
        self._debounce = Debounce()
        self._last_write: tuple[Json, Json] = {}, {}
        """What was sent, and what the server made of it. Sending it again would change nothing."""
        self.mirror: Mirror[Json] = Mirror(
            kube,
            self._path,
            lambda obj: obj,
            params={"fieldSelector": f"metadata.name={NAME}"},
            optional=True,
        )

    def await_access(self, stop: threading.Event) -> bool:
        """Until the CRD and the right are there. An installation may well do without them for good."""
        told = False
        while True:
            try:
                self.mirror.load()
            except ApiError as error:
                if error.status == 403 and not told:
                    _log.info(
                        "no right to list %s, so none is filled in; `fleetns doctor` has the rule", PLURAL
                    )
                    told = True
            if self.mirror.served:
                return True
            if stop.wait(_LOOK_AGAIN):
                return False

    def run(self, stop: threading.Event) -> None:
        pause, complaint = _TICK, None
        while not stop.wait(pause):
            try:
                self._update()
                pause, complaint = _TICK, None
            except ApiError as error:
                if error.message != complaint and error.status != 404 and self._leading():
                    _log.warning("cannot fill in the NamespaceSummary: %s", error)
                pause, complaint = min(_LONGEST_BACKOFF, pause * 2), error.message

    def _update(self) -> None:
        known = self.mirror.get(NAME)
        # Time without the server does not count: the other watches come back a little later than this one.
        if known is None or self.mirror.trouble or not self._leading():
            self._debounce.reset()
            return
        health, stored = self._health(), _status_of(known)
        wanted: Json = summary_status(health, source=self._source, dry_run=self._dry_run).wire()
        if (wanted, stored) == self._last_write:
            stored = wanted
        if self._debounce.is_due(stored, wanted, health, time.monotonic()):
            patch = [{"op": "add", "path": "/status", "value": _stamped(wanted, known)}]
            reply = self._kube.request("PATCH", f"{self._path}/{NAME}/status", patch, content_type=JSON_PATCH)
            self._last_write = wanted, _status_of(self.mirror.observe(reply.body))
            self._debounce.reset()


def _status_of(summary: Json) -> Json:
    """Fleet takes a status that speaks of an older generation as not ready, so that counts as none."""
    status = summary.get("status", {})
    return unstamped(status) if status.get("observedGeneration") == summary["metadata"]["generation"] else {}


def _stamped(status: Json, summary: Json) -> Json:
    generation = {"observedGeneration": summary["metadata"]["generation"]}
    before, after = ready_condition(summary.get("status", {})), ready_condition(status)
    since = before.get("lastTransitionTime") if before.get("status") == after["status"] else None
    stamps = generation | {"lastTransitionTime": since or timestamp()}
    return status | generation | {"conditions": [each | stamps for each in status["conditions"]]}
