"""Status objects of one kind: what is in the cluster, and writing only what differs."""

import json
import math
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from sys import intern

from fleetns._kube.client import JSON_PATCH, UNCHECKED_FIELDS, ApiError, Json, Kube
from fleetns._kube.events import timestamp
from fleetns._kube.watch import Mirror
from fleetns._status.health import Readiness
from fleetns._status.resources import GROUP_VERSION, LATER_FIELDS, Part, Status

# These follow from the rest, so a commit that changes nothing else rewrites nothing.
_STAMPS = ("observedGeneration", "lastTransitionTime", "lastAttemptedRevision", "lastAppliedRevision")
_LOOK_AGAIN_FOR_FIELDS = 30.0
# The server then stops tracking who set each field, which is two fifths of an object and of a write's cost.
_UNTRACKED: Json = {"op": "add", "path": "/metadata/managedFields", "value": [{}]}
_CANONICAL = json.JSONEncoder(sort_keys=True, check_circular=False)
_shared_readiness = lru_cache(maxsize=256)(Readiness)


@dataclass(frozen=True, slots=True)
class CachedObject:
    """The little that must be remembered of an object, since there may be ten thousand."""

    name: str
    uid: str
    generation: int
    repo: str
    bundle: str
    path: str
    spec: bytes
    status: bytes
    """Digests. That of the status is empty while it speaks of an older generation."""
    revision: str
    readiness: Readiness
    """Without its message."""
    since: str
    managed_by: str


class ObjectWriter:
    def __init__(self, kube: Kube, namespace: str, kind: str) -> None:
        self._kube = kube
        self._namespace = namespace
        self._kind = kind
        self._path = collection(namespace, kind)
        self._dropped_until = dict.fromkeys(LATER_FIELDS, -math.inf)
        self.mirror = Mirror(kube, self._path, _cached, optional=True)

    def reference(self, name: str) -> Json:
        known = self.mirror.get(name)
        about = {"apiVersion": GROUP_VERSION, "kind": self._kind, "namespace": self._namespace, "name": name}
        return {**about, "uid": known.uid} if known else about

    def put(self, name: str, spec: Part, status: Status, *, keep_spec: bool = False) -> bool:
        """Returns whether the status was written. With `keep_spec`, `spec` only serves a new object."""
        try:
            return self._put(name, spec.wire(), status.wire(), keep_spec)
        except ApiError as error:
            if error.status in (404, 409):
                self.mirror.refresh(name)
            raise

    def delete(self, name: str) -> None:
        try:
            self._kube.request("DELETE", f"{self._path}/{name}")
        except ApiError as error:
            if error.status != 404:
                raise
        self.mirror.forget(name)

    def _put(self, name: str, spec: Json, status: Json, keep_spec: bool) -> bool:
        known = self.mirror.get(name)
        if known is None:
            metadata = {"name": name, "labels": {"app.kubernetes.io/name": "fleetns"}}
            new = {"apiVersion": GROUP_VERSION, "kind": self._kind, "metadata": metadata, "spec": spec}
            known = self.mirror.observe(self._kube.request("POST", self._path, new).body)
        elif not keep_spec and self._differs(known.spec, name, "spec", spec):
            known = self._set(name, "spec", spec)
        if not self._differs(known.status, f"{name}/status", "status", unstamped(status)):
            return False
        status["observedGeneration"] = known.generation
        ready = status["conditions"][0]
        unmoved = (ready["status"], ready["reason"]) == known.readiness[:2] and known.since
        for condition in status["conditions"]:
            condition.update(observedGeneration=known.generation, lastTransitionTime=unmoved or timestamp())
        self._set(f"{name}/status", "status", status)
        return True

    def _differs(self, stored: bytes, resource: str, part: str, value: Json) -> bool:
        """Fields that an outdated CRD would drop are no difference, or they would be written for ever."""
        if stored == _digest(value):
            return False
        in_use = (later for later in LATER_FIELDS if not later.isdisjoint(value))
        lacking = next((later for later in in_use if stored == _digest(_without(value, later))), None)
        if lacking is None:
            return True
        if time.monotonic() < self._dropped_until[lacking]:
            return False
        if lacking.isdisjoint(self._patch(resource, part, value, dryRun="All")[part]):
            self._dropped_until[lacking] = time.monotonic() + _LOOK_AGAIN_FOR_FIELDS
            return False
        return True

    def _set(self, resource: str, part: str, value: Json) -> CachedObject:
        return self.mirror.observe(self._patch(resource, part, value))

    def _patch(self, resource: str, part: str, value: Json, **params: str) -> Json:
        path, patch = f"{self._path}/{resource}", [{"op": "add", "path": f"/{part}", "value": value}]
        patch += [_UNTRACKED] if part == "spec" else []
        params |= UNCHECKED_FIELDS
        return self._kube.request("PATCH", path, patch, params=params, content_type=JSON_PATCH).body


def collection(namespace: str, kind: str) -> str:
    return f"/apis/{GROUP_VERSION}/namespaces/{namespace}/{kind.lower()}s"


def ready_condition(status: Mapping[str, list[Json]]) -> Json:
    return next((each for each in status.get("conditions", ()) if each["type"] == "Ready"), {})


def _cached(obj: Json) -> CachedObject:
    metadata, spec, status = obj["metadata"], obj.get("spec", {}), obj.get("status", {})
    name, bundle, ready = metadata["name"], spec.get("bundle", ""), ready_condition(status)
    stalled = any(each["type"] == "Stalled" for each in status.get("conditions", ()))
    return CachedObject(
        name=name,
        uid=metadata["uid"],
        generation=metadata["generation"],
        repo=intern(spec.get("repo", "")),
        bundle=name if bundle == name else bundle,
        path=spec.get("path", ""),
        spec=_digest(spec),
        status=_digest(unstamped(status))
        if status.get("observedGeneration") == metadata["generation"]
        else b"",
        revision=intern(status.get("lastAppliedRevision") or status.get("revision", "")),
        readiness=_shared_readiness(ready.get("status", ""), ready.get("reason", ""), "", stalled),
        since=intern(ready.get("lastTransitionTime", "")),
        managed_by=intern(status.get("managedBy", "")),
    )


def unstamped(status: Json) -> Json:
    bare = _without(status, _STAMPS)
    return {**bare, "conditions": list(map(unstamped, bare["conditions"]))} if "conditions" in bare else bare


def _without(part: Json, names: Container[str]) -> Json:
    return {name: value for name, value in part.items() if name not in names}


def _digest(value: Json) -> bytes:
    return blake2b(_CANONICAL.encode(value).encode(), digest_size=16).digest()
