"""Whether a bundle or a repo is ready, from what was seen. Conditions, metrics and the summary go by this."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetns._model.outcomes import BundleState
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Pending
from fleetns._model.text import counted
from fleetns._plan.enforcement import LEVEL
from fleetns._plan.live import LiveNamespace
from fleetns._podsecurity.levels import LEVELS
from fleetns._status.states import BundleId

HELD = (Reason.PRUNE_HELD, Reason.EMPTY)
"""The reasons of a bundle of which a prune is held."""
UNSET = "unset"
"""The level of a namespace that has no enforce label."""

TRANSIENT = (
    Reason.PROGRESSING_WITH_RETRY,
    Reason.CONTENDED,
    Reason.FETCH_FAILED,
    Reason.UNREACHABLE,
    Reason.API_ERROR,
)
"""The reasons of errors that may pass with nobody doing anything."""
_OBJECTIONS = (Reason.SERVER_WARNING, Reason.WORKLOAD_REFUSED)
_MOST_NAMED = 5


class Readiness(NamedTuple):
    status: str
    """That of the condition `Ready`: True, False or Unknown."""
    reason: str
    message: str
    stalled: bool = False
    """Whether it stays False until somebody acts."""

    @property
    def ready(self) -> bool:
        return self.status == "True"


_APPLIED = Readiness("True", Reason.APPLIED, "the namespace has what git declares")
_FETCHED = Readiness("True", Reason.FETCHED, "the repo has been read")
_UNREAD = Readiness("False", Reason.PROGRESSING, "the repo has not been read yet")


@dataclass(frozen=True, kw_only=True)
class Health:
    """How things stand in a sidecar. Only the leader knows how its bundles do."""

    repos: Mapping[str, Readiness] = field(default_factory=dict)
    bundles: Mapping[BundleId, Readiness] = field(default_factory=dict)
    holds: Mapping[str, int] = field(default_factory=dict)
    """By reason, the bundles of which a prune is held until somebody acts."""
    waiting_prunes: int = 0
    """The bundles of which a prune waits for the delay, a rollout or a fetch."""
    levels: Mapping[str, int] = field(default_factory=dict)
    """All the cluster's namespaces, by `level_of`."""
    trouble: Problem | None = None
    """Why no bundle can be maintained at all."""
    settled: bool = False
    """Whether this replica leads, and has tried all that is asked of it."""


def bundle_readiness(reading: Reading, bundle: str, states: Sequence[BundleState]) -> Readiness:
    if not reading.is_read:
        cause = _failing(reading.errors)
        return cause._replace(message=f"it is not being maintained: {cause.message}")
    if errors := [*reading.problems_of(bundle).errors, *(e for state in states for e in state.errors)]:
        return _failing(errors)
    warnings = [warning for state in states for warning in state.warnings]
    if held := [warning for warning in warnings if warning.reason in HELD]:
        return _failing(held)
    if wait := next((wait for state in states for wait in state.pending), None):
        return Readiness("False", wait.reason, wait.message)
    if paused := next((warning for warning in warnings if warning.reason == Reason.PAUSED), None):
        return Readiness("Unknown", Reason.PAUSED, paused.message)
    if changes := sum(len(state.outstanding) for state in states):
        objections = [warning.message for warning in warnings if warning.reason in _OBJECTIONS]
        message = "; ".join([f"{counted(changes, 'change')} would be made", *objections])
        return Readiness("False", Reason.DRY_RUN, message, stalled=True)
    return _APPLIED


def repo_readiness(reading: Reading, bundles: Mapping[str, Readiness]) -> Readiness:
    if reading.errors:
        return _failing(reading.errors)
    if not reading.is_read:
        return _UNREAD
    if held := [each for each in bundles.values() if each.reason in HELD]:
        message = f"the keys of {counted(len(held), 'bundle')} are kept"
        return Readiness("False", Reason.PRUNE_HELD, message, any(each.stalled for each in held))
    unready = {name: bundles[name] for name in sorted(bundles) if not bundles[name].ready}
    if not unready:
        return _FETCHED
    named = [f"{name} ({unready[name].reason or Reason.PROGRESSING})" for name in list(unready)[:_MOST_NAMED]]
    message = f"{len(unready):,} of {counted(len(bundles), 'bundle')} not ready: {', '.join(named)}"
    status = "Unknown" if all(each.status == "Unknown" for each in unready.values()) else "False"
    return Readiness(
        status, Reason.BUNDLES_NOT_READY, message, any(each.stalled for each in unready.values())
    )


def health_of(readings: Iterable[Reading], states: Mapping[BundleId, Sequence[BundleState]]) -> Health:
    """That of the repos that have been tried, and of their bundles."""
    tried = {reading.repo: reading for reading in readings if reading.is_tried}
    by_repo: dict[str, dict[str, Readiness]] = {name: {} for name in tried}
    holds, waiting = Counter[str](), 0
    for repo, bundle in {*states, *((name, each) for name in tried for each in tried[name].broken)}:
        if repo in tried:
            own = states.get((repo, bundle), ())
            by_repo[repo][bundle] = bundle_readiness(tried[repo], bundle, own)
            holds.update(_held(each for state in own for each in (*state.warnings, *state.errors)))
            waiting += bool(_held(wait for state in own for wait in state.pending))
    return Health(
        repos={
            name: repo_readiness(reading, by_repo[name])
            for name, reading in tried.items()
            if reading.location or by_repo[name]
        },
        bundles={(repo, name): each for repo, own in by_repo.items() for name, each in own.items()},
        holds=holds,
        waiting_prunes=waiting,
    )


def level_of(namespace: LiveNamespace) -> str:
    """The API server takes a value that is no level for the strictest."""
    level = namespace.values.get(LEVEL)
    return UNSET if level is None else level if level in LEVELS else "restricted"


def count_levels(levels: Iterable[str]) -> dict[str, int]:
    counts = Counter(levels)
    return {level: counts[level] for level in (*reversed(LEVELS), UNSET)}


def _held(problems: Iterable[Problem | Pending]) -> set[str]:
    return {problem.reason for problem in problems if problem.reason in HELD}


def _failing(problems: Sequence[Problem]) -> Readiness:
    lasting = [problem for problem in problems if problem.reason not in TRANSIENT]
    first = (lasting or problems)[0]
    return Readiness("False", first.reason, str(first), stalled=bool(lasting))
