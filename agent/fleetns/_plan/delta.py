"""What must be looked at again when one desired state follows another."""

from dataclasses import dataclass, field

from fleetns._model.readings import Reading
from fleetns._plan.desired import DesiredState


@dataclass(slots=True)
class Delta:
    """Holds are no part of it: a change in those matters only where a prune is being held."""

    everything: bool = False
    readings: list[Reading] = field(default_factory=list)
    """Those to be looked at in full."""
    namespaces: set[str] = field(default_factory=set)
    bundles: set[tuple[str, str]] = field(default_factory=set)
    """Repo and name of those whose report may differ even if no namespace does."""


def delta(old: DesiredState | None, new: DesiredState) -> Delta:
    if old is None or _settings(old) != _settings(new):
        return Delta(everything=True)
    found, before = Delta(), {reading.repo: reading for reading in old.readings}
    for reading in new.readings:
        was = before.get(reading.repo)
        if was is reading:
            continue
        if was is None or _frame(was) != _frame(reading):
            found.readings.append(reading)
        if was is None:
            continue
        for manager in () if was.bundles is reading.bundles else {*was.by_manager, *reading.by_manager}:
            pair = was.by_manager.get(manager), reading.by_manager.get(manager)
            if pair[0] is not pair[1] and pair[0] != pair[1]:
                found.namespaces.update(bundle.namespace for bundle in pair if bundle)
                found.bundles.update((bundle.repo, bundle.name) for bundle in pair if bundle)
            elif pair[0] and pair[1] and pair[0].origins != pair[1].origins:
                found.bundles.add((reading.repo, pair[1].name))
        for name in () if was.manifests == reading.manifests else {*was.manifests, *reading.manifests}:
            if was.manifests.get(name) != reading.manifests.get(name):
                found.namespaces.add(name)
        problems = [{*each.warnings, *each.errors, *each.notes} for each in (was, reading)]
        found.bundles.update((reading.repo, p.bundle) for p in problems[0] ^ problems[1] if p.bundle)
    return found


def new_commits(old: DesiredState | None, new: DesiredState) -> list[str]:
    """The repos that have something new for Fleet to deploy, whether or not any key changes."""
    before = {reading.repo: _commit(reading) for reading in (old.readings if old else ())}
    return [reading.repo for reading in new.readings if before.get(reading.repo) != _commit(reading)]


def _commit(reading: Reading) -> object:
    return reading.revision or reading.delivery or reading.bundles


def _settings(desired: DesiredState) -> object:
    return desired.pins, desired.pod_security, desired.create_namespaces, desired.managed_by


def _frame(reading: Reading) -> object:
    """What bears on all its bundles."""
    state = reading.is_read or reading.errors
    return state, reading.location is None, reading.policy, reading.bundle_policies, reading.scope
