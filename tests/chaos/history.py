"""Every version that the namespaces have had.

The watch is on etcd itself: one through the API server would lose the versions around each restart.
"""

import base64
import json
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import urllib3

from fleetns.testing import ControlPlane
from tests.chaos.authors import FIELDS
from tests.support.cluster import eventually

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitManagedFields": True,
    "rules": [
        {
            "level": "RequestResponse",
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
            "resources": [{"group": "", "resources": ["namespaces", "namespaces/*"]}],
        }
    ],
}


@contextmanager
def recording_plane(directory):
    """A control plane that stores JSON, never compacts, and audits the version that each write made."""
    policy = directory / "audit-policy.json"
    policy.write_text(json.dumps(_AUDIT_POLICY))
    flags = [
        "--storage-media-type=application/json",
        "--etcd-compaction-interval=0",
        f"--audit-policy-file={policy}",
    ]
    with ControlPlane(apiserver_args=flags) as plane:
        yield plane


def take_audit(plane):
    """The events since the last call. The plane forgets them, or a long soak would fill the memory."""
    events = plane.audit()
    del plane._audit._completed[: len(events)]
    return events


@dataclass(frozen=True)
class Version:
    """A key is a field and a name. A namespace that has been deleted has no uid."""

    namespace: str
    revision: int
    uid: str | None
    values: dict
    holders: dict


class History:
    """Of the namespaces whose names start with `prefix`, from now until `close`."""

    def __init__(self, plane, prefix):
        self._etcd = plane._etcd_url
        start = f"/registry/namespaces/{prefix}".encode()
        self._range = {"key": _encoded(start), "range_end": _encoded(start + b"\xff")}
        self._versions, self._newest, self._compactable = deque(), 0, 0
        watch = {"create_request": {**self._range, "start_revision": self.revision() + 1}}
        self._stream = urllib3.request(
            "POST", f"{self._etcd}/v3/watch", json=watch, preload_content=False, timeout=None
        )
        threading.Thread(target=self._follow, daemon=True).start()

    def revision(self):
        """The clock of the soak: whatever is written from now on has a greater one."""
        return int(self._ask()["header"]["revision"])

    def take(self):
        """The versions since the last call: oldest first, and up to date."""
        newest = max(int(entry["mod_revision"]) for entry in self._ask()["kvs"])
        eventually(lambda: self._newest >= newest, timeout=150)
        return [self._versions.popleft() for _ in range(len(self._versions))]

    def compact(self):
        """Has etcd drop what had been seen by the last call, so that it does not grow to its quota."""
        if self._compactable:
            body = {"revision": self._compactable}
            urllib3.request("POST", f"{self._etcd}/v3/kv/compaction", json=body, timeout=60)
        self._compactable = self._newest

    def close(self):
        self._stream.shutdown()

    def _ask(self):
        return urllib3.request(
            "POST", f"{self._etcd}/v3/kv/range", json={**self._range, "keys_only": True}, timeout=60
        ).json()

    def _follow(self):
        with suppress(urllib3.exceptions.HTTPError), self._stream:
            for line in self._stream:
                for event in json.loads(line)["result"].get("events", []):
                    self._versions.append(version := _version(event["kv"]))
                    self._newest = version.revision


def _version(entry):
    name = base64.b64decode(entry["key"]).decode().rpartition("/")[2]
    metadata = json.loads(base64.b64decode(entry["value"]))["metadata"] if "value" in entry else {}
    values = {(field, key): value for field in FIELDS for key, value in metadata.get(field, {}).items()}
    holders = {}
    for managed in metadata.get("managedFields", []):
        for field in FIELDS:
            for key in managed["fieldsV1"].get("f:metadata", {}).get(f"f:{field}", {}).keys() - {"."}:
                holders.setdefault((field, key.removeprefix("f:")), set()).add(managed["manager"])
    return Version(name, int(entry["mod_revision"]), metadata.get("uid"), values, holders)


def _encoded(key):
    return base64.b64encode(key).decode()
