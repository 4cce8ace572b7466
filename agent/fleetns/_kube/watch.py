"""A local copy of a collection: listed once, or kept current by a watch."""

import json
import logging
import random
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Generic, TypeVar

import urllib3

from fleetns._kube.client import ApiError, Json, Kube

T = TypeVar("T")

_log = logging.getLogger("fleetns.watch")

# The server ends each watch after this long, so a connection silent for longer is a dead one.
_WATCH_SECONDS = 30
_GRACE_SECONDS = 10
_LONGEST_BACKOFF = 8.0
_LOOK_AGAIN_FOR_KIND = 15.0
_BETWEEN_LISTS = 0.5

Changed = Callable[[str, T | None, T | None], object]
"""Called with a name, the old object and the new, for what the server reports. None is absent."""


class Mirror(Generic[T]):
    """Objects by name, each reduced by `convert` to what its user needs.

    An `optional` collection counts as empty while the server does not have its kind. One that lies in
    `all_namespaces` has `namespace/name` for a name.
    """

    def __init__(
        self,
        kube: Kube,
        path: str,
        convert: Callable[[Json], T],
        *,
        params: Mapping[str, str] | None = None,
        metadata_only: bool = False,
        optional: bool = False,
        all_namespaces: bool = False,
    ) -> None:
        self._kube = kube
        self._path = path
        self._convert = convert
        self._params = dict(params or {})
        self._metadata_only = metadata_only
        self._optional = optional
        self._all_namespaces = all_namespaces
        self._lock = threading.Lock()
        self._objects: dict[str, tuple[int, T]] = {}
        self._version = 0
        self._closed = threading.Event()
        self._interrupted = threading.Event()
        """Set when the watch is to end, for good or for a new list."""
        self._stream: urllib3.BaseHTTPResponse | None = None
        self.listed_at = 0.0
        """When the last complete list began, in monotonic seconds. Zero until there is one."""
        self.served = False
        self.trouble: ApiError | None = None
        """Why the copy may be stale."""

    def is_listed(self, since: float) -> bool:
        """Raises if the copy may be stale."""
        if trouble := self.trouble:
            raise trouble.with_traceback(None)
        return self.listed_at > since

    def get(self, name: str) -> T | None:
        entry = self._objects.get(name)
        return entry[1] if entry else None

    def snapshot(self) -> dict[str, T]:
        with self._lock:
            return {name: value for name, (_, value) in self._objects.items()}

    def observe(self, obj: Json, convert: Callable[[Json], T] | None = None) -> T:
        """Take in the answer to a request of our own, without waiting for the watch to report it."""
        name, version, value = obj["metadata"]["name"], _version_of(obj), (convert or self._convert)(obj)
        with self._lock:
            if version > max(self._version, self._version_held(name)):
                self._objects[name] = (version, value)
        return value

    def forget(self, name: str) -> None:
        with self._lock:
            self._objects.pop(name, None)

    def refresh(self, name: str, convert: Callable[[Json], T] | None = None) -> T | None:
        """Ask the server for one object, after a write has shown the copy to be stale."""
        held = self._version_held(name)
        if obj := self._kube.get(f"{self._path}/{name}"):
            return self.observe(obj, convert)
        with self._lock:
            # A 404 has no version, and the watch may have seen the object come back since.
            if self._version_held(name) == held:
                self._objects.pop(name, None)
            return self.get(name)

    def load(self, changed: Changed[T] | None = None) -> None:
        """List the collection. A list that fails midway changes nothing."""
        objects: dict[str, tuple[int, T]] = {}
        version, served, started = 0, True, time.monotonic()
        try:
            for page in self._kube.pages(self._path, self._params, metadata_only=self._metadata_only):
                version = _version_of(page)
                for obj in page["items"]:
                    name, held = self._name_of(obj), _version_of(obj)
                    known = self._objects.get(name)
                    objects[name] = known if known and known[0] == held else (held, self._convert(obj))
        except ApiError as error:
            if not (self._optional and error.status == 404 and self._kind_is_absent()):
                raise
            served = False
        with self._lock:
            before, self._objects, self._version = self._objects, dict(objects), version
        self.served, self.trouble, self.listed_at = served, None, started
        for name in before.keys() | objects.keys():
            old, new = before.get(name), objects.get(name)
            if changed and old is not new:
                changed(name, old[1] if old else None, new[1] if new else None)

    def follow(self, changed: Changed[T], listed: Callable[[], object] = lambda: None) -> None:
        """List, then watch, until `close`. Calls `listed` when `served` or `trouble` may have changed."""
        failures, current = 0, False
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                if not current or self._interrupted.is_set():
                    self._interrupted.clear()
                    current = False
                    self.load(changed)
                    listed()
                current = self.served
                if self._closed.is_set():
                    return
                if self.served:
                    self._watch(changed)
                else:
                    self._interrupted.wait(_LOOK_AGAIN_FOR_KIND)
            except ApiError as error:
                # Listing again also covers a server that came back from an older backup.
                was_cut, current = current and error.status == 0, False
                if error.status != 410 and not self._closed.is_set():
                    if self.trouble is None or self.trouble.message != error.message:
                        _log.warning("cannot watch %s: %s", self._path, error.message)
                    self.trouble = error
                    if not was_cut:  # Then the list that follows shows whether it is an outage.
                        listed()
            if self._interrupted.is_set() and not self.trouble:
                self._closed.wait(self.listed_at + _BETWEEN_LISTS - time.monotonic())
            elif failures := failures + 1 if time.monotonic() - started < _WATCH_SECONDS / 2 else 0:
                delay = min(_LONGEST_BACKOFF, 0.05 * 2 ** min(failures, 10))
                self._closed.wait(delay * random.uniform(0.5, 1))

    def close(self) -> None:
        self._closed.set()
        self.relist()

    def relist(self) -> None:
        """Have `follow` list again. A silent watch proves nothing: its connection may be dead."""
        self._interrupted.set()
        if stream := self._stream:
            with suppress(OSError, ValueError, RuntimeError):  # It has just ended by itself.
                stream.shutdown()

    def _watch(self, changed: Changed[T]) -> None:
        params = {
            **self._params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._version),
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        self._stream = stream = self._kube.open_stream(
            self._path, params, silence=_WATCH_SECONDS + _GRACE_SECONDS, metadata_only=self._metadata_only
        )
        try:
            if self._interrupted.is_set():
                return
            unfinished = b""
            for chunk in stream.stream(2**16):
                if self._interrupted.is_set():  # A TLS socket that has been shut down gives ciphertext.
                    return
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    self._take(json.loads(line), changed)
        except (urllib3.exceptions.HTTPError, OSError, json.JSONDecodeError, UnicodeDecodeError) as cause:
            if not self._interrupted.is_set():
                raise self._kube.unreachable(cause) from cause
        finally:
            self._stream = None
            stream.close()
            stream.release_conn()

    def _take(self, event: Json, changed: Changed[T]) -> None:
        obj = event["object"]
        if event["type"] == "ERROR":
            raise ApiError(obj.get("code", 0), obj.get("message", "the watch failed"))
        name, version = self._name_of(obj), _version_of(obj)
        with self._lock:
            self._version = version
            if event["type"] == "BOOKMARK" or version <= self._version_held(name):
                return
            old = self.get(name)
            if event["type"] == "DELETED":
                self._objects.pop(name, None)
            else:
                self._objects[name] = (version, self._convert(obj))
            new = self.get(name)
        changed(name, old, new)

    def _name_of(self, obj: Json) -> str:
        name: str = obj["metadata"].get("name", "")
        return f"{obj['metadata'].get('namespace')}/{name}" if self._all_namespaces else name

    def _version_held(self, name: str) -> int:
        entry = self._objects.get(name)
        return entry[0] if entry else 0

    def _kind_is_absent(self) -> bool:
        """A 404 might be a proxy's, so discovery has to agree."""
        segments = self._path.split("/")
        discovery = self._kube.get("/".join(segments[:4])) or {}
        return all(resource["name"] != segments[-1] for resource in discovery.get("resources", ()))


def _version_of(obj: Json) -> int:
    # Within one resource, versions are integers that grow.
    return int(obj["metadata"]["resourceVersion"])
