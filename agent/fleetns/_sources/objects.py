"""The readings of HelmOps and plain Bundles, which come whole with the configuration."""

from collections.abc import Mapping
from dataclasses import replace

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.membership import Member
from fleetns._bundle.mismatches import first_note
from fleetns._bundle.objects import read_object
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import BundleObject
from fleetns._config.syntax import listed
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._sources import holds


class ObjectReadings:
    """Remembers its last answers, since `run` asks whenever any of Fleet's objects changes."""

    def __init__(self, flags: Flags, *, warns_if_unmatched: bool = True) -> None:
        self._flags, self._warns_if_unmatched = flags, warns_if_unmatched
        self._basis: object = None
        self._known: Mapping[str, tuple[Member, Reading | None]] = {}

    def read(
        self,
        members: Mapping[str, Member],
        configuration: Configuration,
        cluster: TargetCluster,
        reserved: frozenset[str],
        read_at: float = 0.0,
    ) -> dict[str, Reading]:
        basis = configuration.digest, configuration.policies, configuration.invalid, cluster, reserved
        earlier, known = self._known if basis == self._basis else {}, {}
        for name, member in members.items():
            if not isinstance(member.resource, BundleObject):
                continue
            was, reading = earlier.get(name, (None, None))
            if was != member:
                account = self._flags.service_account or ""
                reading = read_object(
                    name, member, cluster, configuration, service_account=account, reserved_accounts=reserved
                )
                if reading and not (reading.bundles or self._flags.allow_empty):
                    reading = replace(reading, holds=(*reading.holds, holds.for_empty_repo(name)))
                if reading and self._warns_if_unmatched:
                    reading = replace(reading, warnings=(*first_note(reading), *reading.warnings))
            if reading and reading.is_read and reading.read_at != read_at:
                reading = reading.confirmed_at(read_at)
            known[name] = member, reading
        self._basis, self._known = basis, known
        return {name: reading for name, (_, reading) in known.items() if reading}


def may_have_keys(reading: Reading) -> bool:
    return bool(reading.errors) or any(each.labels or each.annotations for each in reading.bundles)


def skipped_objects(
    flags: Flags,
    members: Mapping[str, Member],
    configuration: Configuration,
    cluster: TargetCluster,
    reserved: frozenset[str],
) -> tuple[Problem, ...]:
    """One warning, for those with keys here that only SOURCE or --path keeps from being read."""
    if not flags.git_only or flags.name in members:
        return ()
    readings = ObjectReadings(flags).read(members, configuration, cluster, reserved)
    titles = [members[name].resource.title for name, each in readings.items() if may_have_keys(each)]
    warning = Problem(
        message=f"{listed(titles)} {'are' if titles[1:] else 'is'} skipped, "
        f"because {flags.git_only} is only for git",
        remedy=f"To read HelmOps and plain Bundles, run without {flags.git_only}.",
        reason=Reason.IGNORED,
    )
    return (warning,) if titles else ()
