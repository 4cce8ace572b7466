"""The keys that a new namespace is born with."""

from fleetns._admission.reviews import Patch, Request
from fleetns._plan.desired import DesiredState
from fleetns._reconcile.cluster import ClusterState
from fleetns._sources.source import Source


class Births:
    def __init__(self, source: Source, cluster: ClusterState) -> None:
        self._source = source
        self._cluster = cluster

    def update(self, desired: DesiredState) -> None:
        """Called on every replica, with each state of the source."""

    def patch_for(self, request: Request) -> Patch:
        """Called for a CREATE, on a thread of its own. It may wait."""
        return []

    def close(self) -> None:
        """Ends every wait."""
