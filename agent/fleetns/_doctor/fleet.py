"""What the neighbouring Fleet agent does to namespaces, going by its image's tag."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fleetns._config.syntax import quoted
from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.remarks import CheckResult, note, passed, unchecked
from fleetns._model.reasons import DoctorReason


class _ReleaseLine(NamedTuple):
    filters_from: int
    """The first patch release that ignores Pod Security labels."""
    newest: int
    """The last one known. Fleet has since set out to remove the filter again."""


_OLDEST_MINOR = 8
_LINES = {
    12: _ReleaseLine(15, 19),
    13: _ReleaseLine(11, 15),
    14: _ReleaseLine(6, 10),
    15: _ReleaseLine(2, 6),
    16: _ReleaseLine(0, 1),
}
_IMPERSONATES_FROM = (16, 1)


def check_fleet(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    if cluster.fleet_agent:
        yield behaviour(cluster.fleet_agent.tag)
    else:
        yield passed(f"no Fleet agent runs in {cluster.agent_namespace}")


def applies_pod_security(tag: str) -> bool:
    """A release that fleetns does not know is taken to."""
    return behaviour(tag).remark.reason != DoctorReason.FLEET_DROPS_POD_SECURITY


def behaviour(tag: str) -> CheckResult:
    caution = "Assume that it applies declared Pod Security labels and deletes all undeclared keys."
    match = re.fullmatch(r"v?([0-9]{1,4})\.([0-9]{1,4})\.([0-9]{1,4})", tag)
    if match is None:
        what = f"the tag {quoted(tag)}, which is not that of a release" if tag else "no tag"
        return unchecked(DoctorReason.FLEET_VERSION_UNKNOWN, f"the Fleet agent's image has {what}", caution)
    major, minor, patch = map(int, match.groups())
    line = _LINES.get(minor)
    if major or minor > max(_LINES) or (line and patch > line.newest):
        message = f"Fleet {tag} is newer than any of its line that fleetns knows, and may no longer filter"
        return unchecked(DoctorReason.FLEET_VERSION_UNKNOWN, f"{message} Pod Security labels", caution)
    if minor < _OLDEST_MINOR:
        return unchecked(
            DoctorReason.FLEET_VERSION_UNKNOWN, f"Fleet {tag} is older than any that fleetns knows", caution
        )
    writer = "the bundle's account" if (minor, patch) >= _IMPERSONATES_FROM else "cluster admin"
    if line and patch >= line.filters_from:
        return note(
            DoctorReason.FLEET_DROPS_POD_SECURITY,
            f"Fleet {tag} ignores declared Pod Security labels and keeps existing ones; it deletes other "
            f"undeclared keys, and writes as {writer}",
        )
    return note(
        DoctorReason.FLEET_APPLIES_POD_SECURITY,
        f"Fleet {tag} applies declared Pod Security labels as {writer}, and deletes all undeclared keys",
        "Only a floor with the guard stops a repo weakening Pod Security through it.",
    )
