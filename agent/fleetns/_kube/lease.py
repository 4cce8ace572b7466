"""Leader election by a Lease.

The client's own elector pulls in its typed API, and can neither give a lease up nor say that it has run out.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from fleetns._kube.client import ApiError, Json, Kube

_log = logging.getLogger("fleetns.lease")

_NAME = "fleetns"
_DURATION = 15
# The leader stops writing this long after its last renewal, well before another may take over.
_TENURE = 10.0
_INTERVAL = 2.0
_NUDGE = "fleetns.io/nudged-at"


class Leadership:
    """Goes by the clock alone, so it is right at once in a process that was paused."""

    def __init__(self) -> None:
        self.until = 0.0
        self._resigned = False

    def held(self) -> bool:
        return not self._resigned and time.monotonic() < self.until

    def resign(self) -> None:
        self._resigned = True


class Lease:
    def __init__(
        self,
        kube: Kube,
        namespace: str,
        holder: str,
        leadership: Leadership,
        *,
        taking_over: Callable[[], None],
        elected: Callable[[], None],
        nudged: Callable[[], None],
    ) -> None:
        """`taking_over` is called just before a term that follows another replica's, `elected` once any term
        has started, and `nudged` on the leader after another replica's `nudge`.
        """
        self._kube = kube
        self._collection = _collection(namespace)
        self._holder = holder
        self._leadership = leadership
        self._taking_over, self._elected, self._nudged = taking_over, elected, nudged
        self._seen: Json | None = None
        self._seen_at = 0.0
        self._follows_another = False
        """Kept until a claim is known to have won, since the answer to the winning write may be lost."""
        self._nudging = False
        self._last_nudge: str | None = None
        self.trouble: ApiError | None = None

    def nudge(self) -> None:
        """Let the leader know, through the lease, that this replica has heard some news."""
        self._nudging = True

    def run(self, stop: threading.Event) -> None:
        """Compete until `stop`. Then free the lease."""
        while not stop.is_set():
            try:
                asked_at = time.monotonic()
                won = self._claim()
                continuous = self._leadership.held()
                self._leadership.until, self.trouble = asked_at + _TENURE if won else 0.0, None
                if won and not continuous:
                    _log.info("this replica, %s, is the leader", self._holder)
                    self._elected()
            except ApiError as error:
                if error.status != 409 and self.trouble is None:
                    _log.warning("cannot renew or take the lease: %s", error)
                    self.trouble = error
            stop.wait(_INTERVAL)
        self._free()

    def _claim(self) -> bool:
        lease = self._kube.get(f"{self._collection}/{_NAME}")
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = {"holderIdentity": self._holder, "leaseDurationSeconds": _DURATION, "renewTime": now}
        if lease is None:
            if self._seen:  # It has been deleted, and with it the record of who led last.
                self._leadership.until, self._follows_another = 0.0, True
            lease = {"metadata": {"name": _NAME}, "spec": {**ours, "acquireTime": now}}
            self._seen = self._kube.request("POST", self._collection, lease, fenced=False).body
            self._announce(None)
            return True
        spec = lease["spec"]
        if self._seen is None or spec != self._seen["spec"]:
            # Expiry is timed from when we saw it change: the holder's clock may differ from ours.
            self._seen, self._seen_at = lease, time.monotonic()
        nudge = lease["metadata"].get("annotations", {}).get(_NUDGE)
        if spec.get("holderIdentity") != self._holder:
            self._leadership.until, self._follows_another = 0.0, True
            expiry = self._seen_at + spec.get("leaseDurationSeconds", _DURATION)
            if spec.get("holderIdentity") and time.monotonic() < expiry:
                self._pass_on_nudge(lease, now)
                return False
            ours |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        self._put(lease, ours)
        self._announce(nudge)
        return True

    def _announce(self, nudge: str | None) -> None:
        if self._follows_another:
            self._taking_over()
        elif nudge != self._last_nudge or self._nudging:
            self._nudged()
        self._last_nudge, self._nudging, self._follows_another = nudge, False, False

    def _pass_on_nudge(self, lease: Json, now: str) -> None:
        if self._nudging:
            annotations = {**lease["metadata"].get("annotations", {}), _NUDGE: now}
            self._put({**lease, "metadata": {**lease["metadata"], "annotations": annotations}}, {})
            self._nudging = False

    def _free(self) -> None:
        self._leadership.until = 0.0
        try:
            lease = self._seen and self._kube.get(f"{self._collection}/{_NAME}")
            if lease and lease["spec"].get("holderIdentity") == self._holder:
                self._put(lease, {"holderIdentity": ""})
        except ApiError as error:
            _log.warning("cannot free the lease, which will expire instead: %s", error)

    def _put(self, lease: Json, spec: Json) -> None:
        updated = {**lease, "spec": {**lease["spec"], **spec}}
        self._seen = self._kube.request("PUT", f"{self._collection}/{_NAME}", updated, fenced=False).body


class Tenure(NamedTuple):
    holder: str
    """Empty once the lease has been freed."""
    age: float
    """Seconds since it was last renewed or freed."""
    is_live: bool


def read_tenure(kube: Kube, namespace: str) -> Tenure | None:
    """By the server's clock, since ours and the holder's may each be wrong. None if there is no lease."""
    try:
        reply = kube.request("GET", f"{_collection(namespace)}/{_NAME}")
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    metadata, spec = reply.body["metadata"], reply.body.get("spec", {})
    # The holder's clock gives renewTime, and the server's gives the time of the write that set it.
    stamps = (
        entry.get("time")
        for entry in metadata.get("managedFields", ())
        if entry.get("manager") == _NAME and "f:renewTime" in entry.get("fieldsV1", {}).get("f:spec", {})
    )
    renewed = next(stamps, None) or spec.get("renewTime") or metadata["creationTimestamp"]
    now = parsedate_to_datetime(reply.date) if reply.date else datetime.now(UTC)
    holder, age = spec.get("holderIdentity", ""), (now - datetime.fromisoformat(renewed)).total_seconds()
    return Tenure(holder, age, bool(holder) and age <= spec.get("leaseDurationSeconds", _DURATION))


def current_holder(kube: Kube, namespace: str) -> str | None:
    """Who holds a live lease, if anybody does and we may ask."""
    try:
        tenure = read_tenure(kube, namespace)
    except ApiError:
        return None
    return tenure.holder if tenure and tenure.is_live else None


def _collection(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
