"""Telling the world what the loop did: the log, metrics, the host's callback, and the status writer."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace

from fleetns._model.outcomes import Outcome, summarize
from fleetns._model.problems import Problem, in_full
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Result
from fleetns._plan.desired import DesiredState
from fleetns._sidecar.metrics import Metrics
from fleetns._status.states import BundleId, BundleStates

_log = logging.getLogger("fleetns")

# Events that the server cannot keep up with are dropped, oldest first. The log has them all.
_EVENT_BACKLOG = 2000


class Journal:
    """What lasts, such as a refusal, is told when it starts and not on each pass."""

    def __init__(
        self, metrics: Metrics, on_result: Callable[[Result], None] | None, *, dry_run: bool
    ) -> None:
        self._metrics = metrics
        self._on_result = on_result
        self._dry_run = dry_run
        self._lock = threading.Lock()
        self._told: dict[str, frozenset[object]] = {}
        self._told_of_itself = False
        self._failing: set[str] = set()
        self._repos: dict[str, Reading] = {}
        self._configuration_warnings: tuple[Problem, ...] = ()
        self._stale: set[BundleId] | None = None
        self.states = BundleStates()
        self.version = 0
        """It grows with each change to how a repo or a bundle stands."""
        self.events: deque[Sequence[Change] | Problem] = deque(maxlen=_EVENT_BACKLOG)
        self.unreported = threading.Event()

    def reconciled(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        news = [each for outcome in outcomes if (each := self._news_in(outcome))]
        self._metrics.reconciled(outcomes, seconds)
        self._metrics.namespaces_failing.set(len(self._failing))
        if news:
            self._tell(self._said_once(summarize(news, dry_run=self._dry_run)))
        if not self._dry_run:
            self.events.extend(outcome.changes for outcome in news if outcome.changes)
        # A bundle's errors become Events when they reach its status. Those of a pin go on its namespace.
        self.events.extend(error for outcome in news for error in outcome.errors if not error.repo)
        if (stale := self.states.update(outcomes)) or self.events:
            self.mark_stale(stale)

    def configuration_changed(self, desired: DesiredState) -> None:
        self._metrics.configuration_valid.set(not desired.errors)
        for warning in set(desired.warnings).difference(self._configuration_warnings):
            _log.warning("%s", warning)
        self._configuration_warnings = desired.warnings

    def repos_changed(self, readings: Sequence[Reading], stale: Set[BundleId] | None) -> None:
        present = [reading for reading in readings if reading.location is not None]
        self._metrics.repos.set(len(present))
        self._metrics.repos_failing.set(sum(bool(reading.errors) for reading in present))
        self._metrics.bundles.set(sum(len(reading.bundles) for reading in present))
        known, self._repos = self._repos, {}
        for reading in present:
            before = known.get(reading.repo) or Reading.unread(reading.repo, None)
            self._repos[reading.repo] = reading if reading.is_tried else before
            if reading.is_tried and reading is not before:
                self._tell_of_repo(before, reading)
        self.mark_stale(stale)

    def warn(self, problem: Problem) -> None:
        self._metrics.warned(problem)
        self._tell(Result(warnings=(problem,), dry_run=self._dry_run))
        self.events.append(problem)
        self.unreported.set()

    def mark_stale(self, bundles: Iterable[BundleId] | None, *, urgent: bool = True) -> None:
        """Their status objects need a look. None is all."""
        with self._lock:
            self.version += 1
            if bundles is None or self._stale is None:
                self._stale = None
            else:
                self._stale.update(bundles)
        if urgent:
            self.unreported.set()

    def take_stale(self) -> set[BundleId] | None:
        with self._lock:
            stale, self._stale = self._stale, set()
            return stale

    def _news_in(self, outcome: Outcome) -> Outcome | None:
        lasting = frozenset[object](
            (
                *outcome.pending,
                *outcome.warnings,
                *outcome.errors,
                *outcome.violations,
                *(outcome.changes if self._dry_run else ()),
            )
        )
        with self._lock:
            before = self._told.pop(outcome.namespace, frozenset())
            if lasting:
                self._told[outcome.namespace] = lasting
            (self._failing.add if outcome.errors else self._failing.discard)(outcome.namespace)
        if not (lasting - before or (not self._dry_run and (outcome.changes or outcome.notes))):
            return None
        if not before:
            return outcome
        return replace(
            outcome,
            pending=[each for each in outcome.pending if each not in before],
            warnings=[each for each in outcome.warnings if each not in before],
            errors=[each for each in outcome.errors if each not in before],
            violations=tuple(each for each in outcome.violations if each not in before),
        )

    def _said_once(self, result: Result) -> Result:
        """That fleetns writes as itself is about the set-up, and each change names its author anyway."""
        others = tuple(each for each in result.warnings if each.reason != Reason.WRITES_AS_ITSELF)
        with self._lock:
            told = self._told_of_itself
            self._told_of_itself |= others != result.warnings
        return replace(result, warnings=others) if told else result

    def _tell_of_repo(self, before: Reading, reading: Reading) -> None:
        repo, revision = reading.repo, reading.revision
        if revision and revision != before.revision:
            _log.info("repo %s is at %s", repo, revision, extra=_fields(repo=repo, revision=revision))
        told = {*before.warnings, *before.errors}
        warnings = tuple(problem for problem in reading.warnings if problem not in told)
        # Those about no repo are the configuration's, which every repo carries and the source has logged.
        errors = tuple(problem for problem in reading.errors if problem not in told and problem.repo)
        if warnings or errors:
            self._tell(Result(warnings=warnings, errors=errors, dry_run=self._dry_run))

    def _tell(self, result: Result) -> None:
        for name in result.created:
            _log.info("%s: %s", name, "would be created" if result.dry_run else "created")
        for change in result.changes:
            self._log_change(change)
        for wait in result.pending:
            about = _fields(repo=wait.repo, bundle=wait.bundle, namespace=wait.namespace, reason=wait.reason)
            _log.info("%s: bundle %s is pending: %s", wait.namespace, wait.bundle, wait.message, extra=about)
        levels = (
            (logging.INFO, result.notes),
            (logging.WARNING, result.warnings),
            (logging.ERROR, result.errors),
        )
        for level, problems in levels:
            for each in problems:
                about = _fields(
                    repo=each.repo, bundle=each.bundle, namespace=each.namespace, reason=each.reason
                )
                _log.log(level, "%s", in_full(each), extra=about)
        if self._on_result:
            self._on_result(result)

    def _log_change(self, change: Change) -> None:
        if not self._dry_run:
            self._metrics.changes.labels(change.action).inc()
        about = _fields(
            namespace=change.namespace,
            repo=change.repo,
            bundle=change.bundle,
            serviceAccount=change.service_account,
            field=change.field,
            key=change.key,
            action=change.action,
            old=change.old,
            new=change.new,
            podSecurity=change.pod_security,
            dryRun=self._dry_run,
        )
        would, note = "would " if self._dry_run else "", f"; {change.note}" if change.note else ""
        _log.info("%s: %s%s, by %s%s", change.namespace, would, change, change.author, note, extra=about)


def _fields(**fields: object) -> dict[str, object]:
    return {"fields": {name: value for name, value in fields.items() if value is not None}}
