"""Finds each key that left a namespace in a watch, and who removed it in the audit log."""

from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.fleet.history import NAMESPACES, watched

FIELDS = ("labels", "annotations")
FLEETNS_USER = "admin"


class Removal(NamedTuple):
    namespace: str
    field: str
    key: str
    seen_at: float
    by_fleetns: bool
    """True unless the audit log proves otherwise: a write that a kill cut short may have no answer there."""


@contextmanager
def recorded_removals(cluster):
    """Yields a list, which is filled when the block ends."""
    found = []
    with watched(cluster, NAMESPACES) as events:
        yield found
    found += removals(events, cluster.plane.audit())


def removals(events, audit):
    answered_with = defaultdict(list)
    for request in audit:
        answer = request.get("responseObject", {})
        if answer.get("kind") == "Namespace" and "dryRun" not in request["requestURI"]:
            answered_with[answer["metadata"]["resourceVersion"]].append(request)
    return [
        Removal(*key, event.seen_at, not _made_by_another(answered_with[event.version], before.version))
        for key, before, event in disappearances(events)
    ]


def keys_of(metadata):
    """Values by namespace, field and key."""
    return {
        (metadata["name"], field, key): value
        for field in FIELDS
        for key, value in metadata.get(field, {}).items()
    }


def held_by_fleetns(metadata):
    """Each key as in `keys_of`, after the name of a bundle that holds it."""
    return {
        (entry["manager"].rpartition("/")[2], (metadata["name"], field, key.removeprefix("f:")))
        for entry in metadata.get("managedFields", [])
        if entry["manager"].startswith("fleetns/")
        for field in FIELDS
        for key in entry["fieldsV1"].get("f:metadata", {}).get(f"f:{field}", {})
    }


def disappearances(events):
    """Yields each key that went, with the last event that has it and the first that lacks it."""
    last = {}
    for event in events:
        before, last[event.name] = last.get(event.name), event
        if event.type == "MODIFIED":
            for key in sorted(keys_of(before.metadata).keys() - keys_of(event.metadata).keys()):
                yield key, before, event


def _made_by_another(requests, previous_version):
    """A write that changes nothing is answered with the current version too, so an answer proves nothing.

    The server lets only one write through on condition of the previous version. A patch with no condition
    may have been either; it counts if it is all that the log has.
    """
    others = [request for request in requests if request["user"]["username"] != FLEETNS_USER]
    conditions = {request["requestObject"]["metadata"].get("resourceVersion") for request in others}
    return previous_version in conditions or (None in conditions and others == requests)
