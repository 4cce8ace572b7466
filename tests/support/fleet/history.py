"""Records every change to a collection with a watch."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import urllib3

from tests.support.cluster import eventually

NAMESPACES = "/api/v1/namespaces"


class Event(NamedTuple):
    type: str
    object: dict
    seen_at: float

    @property
    def metadata(self):
        return self.object["metadata"]

    @property
    def name(self):
        return self.metadata["name"]

    @property
    def version(self):
        return self.metadata["resourceVersion"]


@contextmanager
def watched(cluster, path):
    """Yields a list: the objects as they are (`LISTED`), then each event. After the block, it is complete."""
    plane, listed = cluster.plane, cluster.get(path)
    events = [Event("LISTED", each, time.monotonic()) for each in listed["items"]]
    token = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]
    stream = urllib3.PoolManager(ca_certs=str(plane.ca_file)).request(
        "GET",
        plane.url + path,
        fields={"watch": "1", "resourceVersion": listed["metadata"]["resourceVersion"]},
        headers={"Authorization": f"Bearer {token}"},
        preload_content=False,
    )

    def record():
        with suppress(urllib3.exceptions.ProtocolError):  # How `shutdown` ends it.
            for event in map(json.loads, stream):
                events.append(Event(event["type"], event["object"], time.monotonic()))

    def caught_up():
        last = {event.name: event for event in list(events)}
        seen = {event.version for event in last.values() if event.type != "DELETED"}
        return seen == {each["metadata"]["resourceVersion"] for each in cluster.get(path)["items"]}

    recorder = threading.Thread(target=record, daemon=True)
    recorder.start()
    try:
        yield events
        eventually(caught_up)
    finally:
        stream.shutdown()
        recorder.join()
        stream.close()
