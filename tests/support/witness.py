"""Watches a control plane all its life, and has each status that fleetns writes there judged."""

import json
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from functools import wraps

import pytest
import urllib3

from fleetns.testing import ControlPlane, ControlPlaneError
from tests.support.cluster import Cluster, eventually
from tests.support.lies import UNSEEN, StatusHistory, Version, contradictions

GROUP = "fleetns.io"


class Witnesses:
    """While in force, gives each control plane a witness from its start to its stop."""

    def __init__(self):
        self._by_plane = {}
        self._from_stopped = []
        self._patch = pytest.MonkeyPatch()

    def __enter__(self):
        start, stop = ControlPlane.start, ControlPlane.stop

        @wraps(start)
        def start_witnessed(plane):
            start(plane)
            self._by_plane[plane] = Witness(plane)

        @wraps(stop)
        def stop_witnessed(plane):
            try:
                if witness := self._by_plane.pop(plane, None):
                    self._from_stopped += witness.last_words()
            finally:
                stop(plane)

        self._patch.setattr(ControlPlane, "start", start_witnessed)
        self._patch.setattr(ControlPlane, "stop", stop_witnessed)
        return self

    def __exit__(self, *exception):
        self._patch.undo()
        self.check()

    def __getitem__(self, plane):
        return self._by_plane[plane]

    @contextmanager
    def excusing(self, plane):
        """For a build that is broken on purpose. It must have stopped by the end of the block."""
        self.check()
        try:
            yield
        finally:
            self[plane].catch_up()
            self[plane].lies()

    def check(self):
        lies, self._from_stopped = self._from_stopped, []
        lies += (lie for witness in list(self._by_plane.values()) for lie in witness.lies())
        if lies:
            pytest.fail("\n".join(["fleetns wrote a status that cannot be true:", *lies]), pytrace=False)


class Witness:
    def __init__(self, plane):
        self._plane = plane
        headers = {"Authorization": f"Bearer {plane._tokens['operator']}"}
        self._http = urllib3.PoolManager(
            ca_certs=str(plane.ca_file), headers=headers, retries=False, maxsize=8
        )
        self._closed = threading.Event()
        self._followers = {}
        self._histories = defaultdict(list)
        self._statuses = {}
        self._status_histories = defaultdict(StatusHistory)
        self._unjudged = deque()
        self._namespaces = self._follow("/api/v1/namespaces", self._namespace_changed)
        # Only the names, since Fleet's definitions are large.
        self._follow("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", self._crd_changed, "Metadata")

    def lies(self):
        """Those seen since the last call."""
        found = []
        while self._unjudged:
            obj, at = self._unjudged[0]
            told, namespace = (
                self._status_histories[obj["metadata"]["uid"]],
                obj.get("spec", {}).get("namespace"),
            )
            lie = told.hear(obj, at, self._histories[namespace])
            if lie and self._namespaces.version < _revision(obj):
                if not self.catch_up_on_namespaces():
                    break
                continue
            self._unjudged.popleft()
            about = f"{obj['kind']} {obj['metadata']['name']} at resourceVersion {_revision(obj)}"
            found += (f"{about}: {each}" for each in filter(None, [*contradictions(obj), lie]))
        return found

    def watches(self, plural):
        return any(path.endswith(plural) and each.version for path, each in list(self._followers.items()))

    def catch_up(self):
        """Waits until the latest status of each object has been seen, if the server is up."""
        with suppress(ControlPlaneError):
            for path, follower in list(self._followers.items()):
                if GROUP in path and (answer := self._plane.request("GET", path)).status == 200:
                    follower.wait_for(max(map(_revision, answer.body["items"]), default=0))

    def last_words(self):
        try:
            self.catch_up()
            return self.lies()
        finally:
            self._closed.set()
            self._http.clear()

    def catch_up_on_namespaces(self):
        cluster = Cluster(self._plane)
        try:
            marker = cluster.get(f"/api/v1/namespaces/{cluster.namespace('witness')}")
        except ControlPlaneError:
            return False
        return self._namespaces.wait_for(_revision(marker))

    def _follow(self, path, changed, part=""):
        if path not in self._followers:
            self._followers[path] = follower = _Follower(self._http, self._plane.url + path, changed, part)
            threading.Thread(target=follower.run, args=[self._closed], name="witness", daemon=True).start()
        return self._followers[path]

    def _crd_changed(self, _, crd):
        plural, _, group = crd["metadata"]["name"].partition(".")
        if group == GROUP:
            self._follow(f"/apis/{GROUP}/v1alpha1/{plural}", self._status_changed)

    def _namespace_changed(self, change, obj):
        history = self._histories[obj["metadata"]["name"]]
        if change == "LISTED":
            history.append(Version(history[-1].revision + 1 if history else 0, time.monotonic(), UNSEEN))
        history.append(
            Version(_revision(obj), time.monotonic(), None if change == "DELETED" else obj["metadata"])
        )

    def _status_changed(self, change, obj):
        metadata, status = obj["metadata"], obj.get("status")
        is_new, self._statuses[metadata["uid"]] = self._statuses.get(metadata["uid"]) != status, status
        # Tests forge statuses on purpose, under a name of their own. Once fleetns has changed a spec, the
        # server names no writers.
        writers = {
            e["manager"] for e in metadata.get("managedFields", ()) if e.get("subresource") == "status"
        }
        if change != "DELETED" and is_new and status and writers <= {"fleetns"}:
            self._unjudged.append((obj, time.monotonic()))


class _Follower:
    """List and watch. A change that only a list shows is `LISTED`: others may have come before it, unseen."""

    def __init__(self, http, url, changed, part):
        self._http = http
        self._url = url
        self._changed = changed
        self._part = part
        self._known = {}
        self.version = 0

    def run(self, closed):
        pause = 0.0
        while not closed.wait(pause):
            pause = min(0.5, pause * 2 + 0.01)
            with suppress(urllib3.exceptions.HTTPError, OSError, json.JSONDecodeError):
                listing = self._get("", "List")
                if listing.status == 200:
                    self._take_list(listing.json())
                    self._watch()
                    pause = 0.01
                listing.close()

    def wait_for(self, revision):
        return eventually(lambda: self.version >= revision)

    def _take_list(self, listing):
        gone = dict(self._known)
        for obj in listing["items"] or ():
            if (
                gone.pop(obj["metadata"]["uid"], {}).get("resourceVersion")
                != obj["metadata"]["resourceVersion"]
            ):
                self._take("LISTED", obj)
        for metadata in gone.values():
            self._take("DELETED", {"metadata": {**metadata, "resourceVersion": _revision(listing)}})
        self.version = _revision(listing)

    def _watch(self):
        with self._get(f"?watch=true&resourceVersion={self.version}", "") as stream:
            for line in stream if stream.status == 200 else ():
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                self._take(event["type"], event["object"])
                self.version = _revision(event["object"])

    def _take(self, change, obj):
        metadata = obj["metadata"]
        self._known[metadata["uid"]] = {name: metadata[name] for name in ("name", "uid", "resourceVersion")}
        if change == "DELETED":
            del self._known[metadata["uid"]]
        self._changed(change, obj)

    def _get(self, query, suffix):
        shape = f";as=PartialObject{self._part}{suffix};g=meta.k8s.io;v=v1" if self._part else ""
        headers = {**self._http.headers, "Accept": f"application/json{shape}"}
        return self._http.request("GET", self._url + query, headers=headers, preload_content=False)


def _revision(obj):
    return int(obj["metadata"]["resourceVersion"])
