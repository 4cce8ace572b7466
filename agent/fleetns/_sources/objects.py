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
from fleetns._model.readings import Reading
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
