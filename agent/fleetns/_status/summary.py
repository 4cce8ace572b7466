"""What the NamespaceSummary should say, and when that is worth saying. Pure.

Fleet carries its conditions to the management cluster, so they tell only of failures that last.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from fleetns._model.reasons import Reason
from fleetns._model.text import counted, printable
from fleetns._model.version import __version__
from fleetns._status.conditions import conditions_of
from fleetns._status.health import TRANSIENT, Health, Readiness
from fleetns._status.resources import Condition, Part

NAME = "fleetns"
PLURAL = "namespacesummaries"

SETTLE_SECONDS = 2.0
"""How long any news must hold. Fleet's rewrites, and a commit that arrives in pieces, are over by then."""
RETRY_SECONDS = 15.0
"""How long a failure that may pass by itself must hold. A fetch has been tried five times by then."""

# Fleet repeats the message for up to ten clusters in one Bundle.
_MOST_BUNDLES, _MOST_REPOS, _LONGEST_NAME = 5, 3, 63
_NO_FAILURES = Readiness("True", Reason.NO_FAILURES, "no bundle or repo is failing")
_WHERE_TO_LOOK = "Run `fleetns status` on that cluster"

_Json = Mapping[str, Any]
_Failure = tuple[str, Readiness]


class Levels(Part):
    restricted: int
    baseline: int
    privileged: int
    unset: int


class NamespaceSummaryStatus(Part):
    observed_generation: int = 0
    version: str
    source: str
    dry_run: bool
    bundles: int
    ready_bundles: int
    failing_bundles: int
    namespaces: Levels
    conditions: tuple[Condition, ...]


def summary_status(health: Health, *, source: str, dry_run: bool) -> NamespaceSummaryStatus:
    bundles, repos = _failures(health)
    return NamespaceSummaryStatus(
        version=__version__,
        source=source,
        dry_run=dry_run,
        bundles=len(health.bundles),
        ready_bundles=sum(each.ready for each in health.bundles.values()),
        failing_bundles=len(bundles),
        namespaces=Levels(**health.levels),
        conditions=conditions_of(_readiness(health, bundles, repos)),
    )


class Debounce:
    """Times how long the stored status has been wrong. It keeps no status, so a new leader agrees."""

    def __init__(self) -> None:
        self._since: dict[str, float] = {}

    def reset(self) -> None:
        self._since = {}

    def is_due(self, stored: _Json, wanted: _Json, health: Health, now: float) -> bool:
        """Both are without times and generations."""
        conclusive = health.settled or health.trouble is not None
        # An unfinished pass shows only some failures, so it replaces none. But it may never finish.
        if not conclusive and _is_failing(stored):
            return False
        if stored == wanted or not (conclusive or _is_failing(wanted)):
            self.reset()
            return False
        news = "counts" if stored.get("conditions") == wanted["conditions"] else "conditions"
        self._since = {news: self._since.get(news, now)}
        may_pass = news == "conditions" and (not conclusive or _may_pass(health))
        return now - self._since[news] >= (RETRY_SECONDS if may_pass else SETTLE_SECONDS)


def _is_failing(status: _Json) -> bool:
    return any((each["type"], each["status"]) == ("Ready", "False") for each in status.get("conditions", ()))


def _may_pass(health: Health) -> bool:
    if health.trouble:
        return health.trouble.reason in TRANSIENT
    return any(not each.stalled for failures in _failures(health) for _, each in failures)


def _failures(health: Health) -> tuple[list[_Failure], list[_Failure]]:
    """Those of bundles, and those of repos."""
    bundles = sorted((name, each) for (_, name), each in health.bundles.items() if _fails(each))
    return bundles, sorted((name, each) for name, each in health.repos.items() if _fails(each))


def _fails(readiness: Readiness) -> bool:
    """A repo with bundles that are not ready adds nothing to what those say."""
    if readiness.status != "False" or readiness.reason in (Reason.DRY_RUN, Reason.BUNDLES_NOT_READY):
        return False
    return readiness.stalled or readiness.reason in TRANSIENT


def _readiness(health: Health, bundles: Sequence[_Failure], repos: Sequence[_Failure]) -> Readiness:
    """The failures' own messages stay out: they quote tenants' files, and change from one try to the next."""
    if trouble := health.trouble:
        message = f"no bundle can be maintained ({trouble.reason}). {_WHERE_TO_LOOK}"
        return Readiness("False", trouble.reason, message, stalled=trouble.reason not in TRANSIENT)
    if not bundles and not repos:
        return _NO_FAILURES
    parts = _named(bundles, "bundle", _MOST_BUNDLES), _named(repos, "repo", _MOST_REPOS), _WHERE_TO_LOOK
    return Readiness(
        "False",
        Reason.BUNDLES_FAILING if bundles else repos[0][1].reason,
        ". ".join(filter(None, parts)),
        stalled=any(each.stalled for _, each in (*bundles, *repos)),
    )


def _named(failures: Sequence[_Failure], noun: str, most: int) -> str:
    names = ", ".join(f"{printable(name)[:_LONGEST_NAME]} ({each.reason})" for name, each in failures[:most])
    rest = f" and {len(failures) - most:,} more" if len(failures) > most else ""
    return names and f"{counted(len(failures), noun)} failing: {names}{rest}"
