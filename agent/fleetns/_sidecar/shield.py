"""The webhook's answers. An update is answered from memory, and takes no lock."""

import threading
from collections.abc import Mapping

from fleetns._admission.reviews import Patch, Request
from fleetns._admission.shield import ACTING, ONLY_WATCHING, PROBE_MANAGER
from fleetns._admission.updates import is_ours, shield_update
from fleetns._model.keys import Key, keyed
from fleetns._model.pins import Pin, pinned_labels
from fleetns._model.readings import Reading
from fleetns._reconcile.cluster import ClusterState
from fleetns._sidecar.births import Births
from fleetns._sources.source import Source


class Shield:
    def __init__(self, source: Source, cluster: ClusterState, *, dry_run: bool) -> None:
        self.births = Births(source, cluster)
        self._source = source
        self._agent_namespace = cluster.agent_namespace
        self._dry_run = dry_run
        self._updating = threading.Lock()
        self._readings: Mapping[str, Reading] = {}
        self._pins: tuple[Pin, ...] = ()

    def update(self) -> None:
        """Take in the source's state. A reading that has been withdrawn shields until there is another."""
        with self._updating:
            desired = self._source.state()
            known = {} if desired.read_at is not None else dict(self._readings)
            for each in desired.readings:
                known[each.repo] = each if each.is_read else self._readings.get(each.repo, each)
            self._readings, self._pins = known, desired.pins or ()
            self.births.update(desired)

    def acts_on(self, request: Request) -> bool:
        return not self._dry_run and self._concerns(request)

    def patch_for_update(self, request: Request) -> Patch:
        if request.old_object is None:
            return []
        old, new = request.old_object.metadata, request.object.metadata
        return shield_update(request.manager, old, new, self._declared_in(old.name))

    def warnings_for(self, request: Request) -> list[str]:
        is_probe = request.dry_run and request.manager == PROBE_MANAGER and self._concerns(request)
        return [ONLY_WATCHING if self._dry_run else ACTING] if is_probe else []

    def _concerns(self, request: Request) -> bool:
        """The configuration's match conditions are checked again, since a cluster may have lost them."""
        return (
            request.user_info.username.startswith(f"system:serviceaccount:{self._agent_namespace}:")
            and request.object.metadata.name != self._agent_namespace
            and not is_ours(request.manager)
        )

    def _declared_in(self, namespace: str) -> set[Key]:
        keys = set(keyed(pinned_labels(namespace, self._pins), {}))
        for reading in self._readings.values():
            for bundle in reading.by_namespace.get(namespace, ()):
                if not bundle.paused:
                    keys.update(keyed(bundle.labels, bundle.annotations))
        return keys
