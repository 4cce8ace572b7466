"""The passes of `diff` and `sync`: one, unless a repo is slow or a prune has a delay."""

import itertools
import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from fleetns._api.assembly import open_source
from fleetns._config.flags import WAITING, Flags
from fleetns._kube.connections import Connections
from fleetns._kube.pool import Pool
from fleetns._model.outcomes import Outcome, summarize
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Result
from fleetns._plan.desired import DesiredState
from fleetns._plan.early import may_go_early
from fleetns._reconcile.cluster import ClusterState
from fleetns._reconcile.reconciler import BATCH, Reconciler
from fleetns._sources.source import Source
from fleetns._status.reporter import Reporter
from fleetns._status.states import BundleStates

_ABOUT_A_WRITE = (Reason.SERVER_WARNING, Reason.NOT_CHECKED, Reason.NEWER_VERSION)
"""The reasons of warnings that a later pass, with nothing left to write, does not give again."""


def reconcile_once(flags: Flags, *, dry_run: bool) -> Result:
    flags.require_input()
    with (
        closing(Connections(flags)) as connections,
        Pool(connections.kube.concurrency, "writer") as pool,
        closing(open_source(flags, connections)) as source,
    ):
        cluster = ClusterState(connections.kube, flags.agent_namespace, never_as_self=flags.never_as_self)
        reconciler = Reconciler(cluster, pool, dry_run=dry_run)
        return _Passes(flags, source, reconciler, pool).run()


def reconcile(
    flags: Flags, reconciler: Reconciler, desired: DesiredState, only: Sequence[str] = ()
) -> list[Outcome]:
    names, done = only or reconciler.cluster.concerning(desired), itertools.count(1)

    def advance() -> None:
        doing = "Checking namespaces" if reconciler.dry_run else "Syncing namespaces"
        flags.report(doing, next(done), len(names))

    starts = range(0, len(names), BATCH)
    passes = [reconciler.reconcile(names[start : start + BATCH], desired, advance) for start in starts]
    # The slow namespaces of one batch are not waited for until the others have had their turn.
    prompt = [next(each) for each in passes]
    by_name = {each.namespace: each for outcomes in itertools.chain(prompt, *passes) for each in outcomes}
    return [by_name[name] for name in names]


class _Passes:
    def __init__(self, flags: Flags, source: Source, reconciler: Reconciler, pool: Pool) -> None:
        self._flags = flags
        self._source = source
        self._reconciler = reconciler
        self._cluster = reconciler.cluster
        self._pool = pool
        self._outcomes: list[Outcome] = []
        """Of all passes so far."""
        self._unannounced: list[Change] = []
        self._read_early: set[str] | None = None
        """The repos that were ready while others were slow. None if none has been slow."""
        # The server is idle while the repos are read. No write waits for the reports.
        self._listed = pool.submit(self._cluster.load)
        self._reports = None if reconciler.dry_run else pool.submit(self._list_reports)

    def run(self) -> Result:
        desired = self._source.read(self._meanwhile)
        self._listed.result()
        warnings, errors = self._cluster.check_home(), list[Problem]()
        try:
            if self._read_early is not None:
                desired = self._look_again()
            self._reconcile(desired)
            if (due := self._end_of_delays(desired)) is not None:
                desired = self._after_delay(desired, due)
            warnings += self._report(desired)
        except FleetnsError as error:
            if not self._outcomes:
                raise
            errors += error.problems  # Something may have been written, and the result must say what.
        desired = desired.without(self._cluster.ledger.view().faults)
        warnings, errors = [*desired.all_warnings, *warnings], [*desired.all_errors, *errors]
        return summarize(self._outcomes, warnings, errors, dry_run=self._reconciler.dry_run)

    def _meanwhile(self, partial: DesiredState) -> None:
        """Sets the pins, and the keys of the repos that have been read."""
        self._listed.result()
        self._cluster.check_home()
        done, self._read_early = self._read_early, {each.repo for each in partial.readings if each.is_read}
        if self._reconciler.dry_run or done == self._read_early:
            return
        news = tuple(each for each in partial.readings if each.repo not in (done or ()))
        lives = map(self._cluster.namespace, self._cluster.concerning(replace(partial, readings=news)))
        if names := [live.name for live in lives if may_go_early(live, partial)]:
            self._reconcile(partial, names)

    def _look_again(self) -> DesiredState:
        """After a wait. The cluster comes first, or it might show the keys of commits that were not read."""
        self._cluster.load()
        desired = self._source.read()
        self._reports = None
        return desired

    def _reconcile(self, desired: DesiredState, only: Sequence[str] = ()) -> None:
        outcomes = reconcile(self._flags, self._reconciler, desired, only)
        self._unannounced += (change for outcome in outcomes for change in outcome.changes)
        self._outcomes = _combined(self._outcomes, outcomes)

    def _end_of_delays(self, desired: DesiredState) -> float | None:
        clock, names = self._reconciler.clock, (each.namespace for each in self._outcomes)
        return max(
            (at for name in names for _, at in clock.readings_due(name, desired.times_read)), default=None
        )

    def _after_delay(self, desired: DesiredState, due: float) -> DesiredState:
        """Gives what is declared by then."""
        if self._reconciler.dry_run:
            self._reconciler.clock.skip()
            self._outcomes = _previewed(self._outcomes, reconcile(self._flags, self._reconciler, desired))
            return desired
        self._report(desired)  # The wait may be interrupted.
        _wait(self._flags, due)
        self._reconcile(desired := self._look_again())
        return desired

    def _list_reports(self) -> tuple[Reporter, list[Problem]]:
        self._listed.result()
        reporter = Reporter(self._cluster.kube, self._cluster.home, self._flags.agent_namespace)
        return reporter, reporter.load()

    def _report(self, desired: DesiredState) -> list[Problem]:
        if self._reconciler.dry_run:
            return []
        reporter, failures = self._reports.result() if self._reports else self._list_reports()
        if reporter.enabled:
            states = BundleStates()
            states.update(self._outcomes)
            self._flags.report("Reporting", 0, 1)
            readings = desired.without(self._cluster.ledger.view().faults).readings
            pins = () if desired.pins is None else (states.of_pins(),)
            failures += reporter.publish([*readings, *pins], states, self._pool)
            reporter.announce(self._unannounced, self._pool)
            self._unannounced = []
        return failures


def _wait(flags: Flags, until: float) -> None:
    seconds = math.ceil(until - time.monotonic())
    for second in range(seconds):
        flags.report(WAITING, second, seconds)
        time.sleep(max(0, min(1, until - time.monotonic())))


def _previewed(now: list[Outcome], after_delay: list[Outcome]) -> list[Outcome]:
    """What `sync` would have done in the end, and what it would wait for."""
    for first, last in zip(now, after_delay, strict=True):
        last.pending = first.pending
    return after_delay


def _combined(first: list[Outcome], second: list[Outcome]) -> list[Outcome]:
    """All that both passes did, and how the second left things."""
    combined = {outcome.namespace: outcome for outcome in second}
    for earlier in first:
        outcome = combined.setdefault(earlier.namespace, Outcome(earlier.namespace))
        outcome.changes[:0], outcome.notes[:0] = earlier.changes, earlier.notes
        about_writes = (each for each in earlier.warnings if each.reason in _ABOUT_A_WRITE)
        outcome.warnings[:0] = [each for each in about_writes if each not in outcome.warnings]
        outcome.created |= earlier.created
    return [combined[name] for name in sorted(combined)]
