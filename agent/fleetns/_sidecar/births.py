"""The webhook's answers that may wait for a reading: to a new namespace, and to an old one's first keys.

Nothing is written here.
"""

import logging
import math
import threading
import time
from collections.abc import Callable

from fleetns._admission.creations import shield_creation
from fleetns._admission.reviews import Metadata, Patch, Request
from fleetns._admission.updates import held_in, is_ours, shield_update
from fleetns._config.syntax import listed, namespace_fault
from fleetns._model.keys import Key, keyed
from fleetns._model.managers import FLEET
from fleetns._plan.accounts import Accounts
from fleetns._plan.births import Birth, plan_birth
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import NAME_LABEL, LiveNamespace
from fleetns._podsecurity.rancher import PROJECT, ProjectRight, is_project_id, rights_needed
from fleetns._reconcile.cluster import ClusterState
from fleetns._sidecar.rights import Rights
from fleetns._sources.source import Source

_log = logging.getLogger("fleetns")

WAIT_SECONDS = 3.0
_BETWEEN_REFRESHES = 1.0
_BETWEEN_WARNINGS = 10.0
# A plan takes its time by the manager.
_MOST_MANAGERS = 8


class Births:
    def __init__(self, source: Source, cluster: ClusterState) -> None:
        self._source = source
        self._cluster = cluster
        self._rights = Rights(cluster.kube, self._warn)
        self._changed = threading.Condition()
        self._desired = DesiredState(read_at=None)
        self._refreshed_at = self._warned_at = -math.inf
        self._closed = False

    def update(self, desired: DesiredState) -> None:
        """Called on every replica, with each state of the source."""
        with self._changed:
            self._desired = desired
            self._changed.notify_all()

    def patch_for(self, request: Request) -> Patch:
        """Called on a thread of its own. It may wait."""
        new = request.object.metadata
        if request.operation == "UPDATE" and request.old_object:
            return shield_update(request.manager, request.old_object.metadata, new, self._at_stake(new))
        if len(new.managed_fields) > _MOST_MANAGERS or namespace_fault(new.name):
            return []
        desired = self._await(lambda state: _has_bundle(state, new.name))
        if doubt := self._doubt(desired):
            self._warn(doubt)
            return []
        for reading, _ in desired.declared_in(new.name):
            if reading.is_stale:
                self._warn(f"repo {reading.repo} cannot be read at present")
        birth = self._plan(_unborn(new), request.user_info.username, desired)
        return shield_creation(new, birth.values, birth.holdings)

    def close(self) -> None:
        """Ends every wait."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _at_stake(self, new: Metadata) -> set[Key]:
        """Pruned keys that a lagging Fleet writes back, or else those that a fresh reading declares."""
        records = self._cluster.ledger.view().records_in(new.name).values()
        pruned = {key for record in records for key in (*record.keys, *record.dropped)}
        if written_back := pruned.intersection(keyed(new.labels, new.annotations)):
            return written_back
        return _keys_declared(self._await(lambda state: bool(_keys_declared(state, new.name))), new.name)

    def _await(self, suffices: Callable[[DesiredState], bool]) -> DesiredState:
        """Fleet may have read a commit first. One refresh serves all who arrived before it was asked for."""
        arrived = time.monotonic()
        deadline = arrived + WAIT_SECONDS
        while True:
            with self._changed:
                desired, now = self._desired, time.monotonic()
                if self._closed or now >= deadline or suffices(desired) or _is_newer(desired, arrived):
                    return desired
                due = self._refreshed_at + _BETWEEN_REFRESHES if self._refreshed_at < arrived else deadline
                if now < due:
                    self._changed.wait(min(due, deadline) - now)
                    continue
                self._refreshed_at = now
            self._source.refresh()

    def _doubt(self, desired: DesiredState) -> str | None:
        """Why this replica cannot speak for any bundle or pin."""
        if desired.errors:
            return desired.errors[0].message
        if desired.read_at is None:
            return "the configuration has not been read yet"
        return next((error.message for each in self._cluster.mirrors if (error := each.trouble)), None)

    def _plan(self, unborn: LiveNamespace, creator: str, desired: DesiredState) -> Birth:
        """Plans again without each key or writer that the server would refuse, until there is none."""
        ledger, accounts = self._cluster.ledger.view(), self._cluster.accounts()
        desired, records = desired.without(ledger.faults), ledger.records_in(unborn.name).values()
        refused, withheld = set[str](), set[Key]()
        while True:
            birth = plan_birth(unborn, records, desired, accounts, refused, withheld, int(time.time()))
            needs = self._needs_under_rancher(unborn, birth)
            if keys := self._beyond_creator(creator, birth, needs):
                withheld |= keys
            elif managers := self._unauthorized(unborn.name, birth, needs, accounts):
                refused |= managers
            else:
                return birth

    def _needs_under_rancher(self, unborn: LiveNamespace, birth: Birth) -> dict[ProjectRight, set[Key]]:
        needs = rights_needed(unborn.values, {**unborn.values, **birth.values})
        if not (needs and self._rights.may_be_under_rancher()):
            return {}
        # The project comes first, since it decides where the right to set a level is looked for.
        return {right: set(keys) for right, keys in reversed(needs.items())}

    def _beyond_creator(self, creator: str, birth: Birth, needs: dict[ProjectRight, set[Key]]) -> set[Key]:
        """Keys that Rancher would refuse, and the namespace with them. It takes them for the creator's."""
        if PROJECT in birth.values and not is_project_id(birth.values[PROJECT]):
            return {PROJECT}
        exists = self._cluster.service_accounts.get(creator.split(":", 3)[3])
        for right, keys in needs.items():
            if not (exists and self._rights.creator_may(creator, right.attributes)):
                who = creator if exists else "the creator"
                self._warn(f"{who} lacks {right.verb}, which Rancher demands for {listed(map(str, keys))}")
                return keys
        return set()

    def _unauthorized(
        self, namespace: str, birth: Birth, needs: dict[ProjectRight, set[Key]], accounts: Accounts
    ) -> set[str]:
        """The managers whose own write would be refused. Their status will say so."""

        def may_write(account: str | None, keys: frozenset[Key]) -> bool:
            user = accounts.user(account) if account else None
            return self._rights.may_patch(user, namespace) and all(
                self._rights.writer_may(user, right.attributes) for right in needs if needs[right] & keys
            )

        return {manager for manager, writer in birth.writers.items() if not may_write(*writer)}

    def _warn(self, why: str) -> None:
        if (now := time.monotonic()) >= self._warned_at + _BETWEEN_WARNINGS:
            self._warned_at = now
            _log.warning("a new namespace may get its keys late: %s", why)


def _unborn(new: Metadata) -> LiveNamespace:
    """`LiveNamespace.parse` interns each name, and some Pythons then keep even a forged one for ever."""
    values = keyed(new.labels, new.annotations)
    values.pop(NAME_LABEL, None)
    entries = [entry for entry in new.managed_fields if not is_ours(entry.manager)]
    holdings = {entry.manager: frozenset(held_in(entry) & values.keys()) for entry in entries}
    helm_applies = any((entry.manager, entry.operation) == (FLEET, "Apply") for entry in entries)
    applied = holdings[FLEET] if helm_applies else frozenset()
    return LiveNamespace(new.name, values=values, holdings=holdings, applied_by_fleet=applied)


def _has_bundle(desired: DesiredState, namespace: str) -> bool:
    return any(not (reading.is_stale or bundle.paused) for reading, bundle in desired.declared_in(namespace))


def _keys_declared(desired: DesiredState, namespace: str) -> set[Key]:
    bundles = (bundle for _, bundle in desired.declared_in(namespace) if not bundle.paused)
    return {key for bundle in bundles for key in keyed(bundle.labels, bundle.annotations)}


def _is_newer(desired: DesiredState, than: float) -> bool:
    # A source with no list of repos has no time for it.
    return all(at is not None and not 0 < at < than for at in desired.times_read.values())
