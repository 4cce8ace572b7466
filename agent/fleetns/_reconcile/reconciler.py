"""Reconciling a batch of namespaces: the ledger first, in a few writes, then the namespaces, many at once."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from fleetns._kube.client import ApiError
from fleetns._ledger.store import Slot
from fleetns._model.outcomes import Outcome
from fleetns._model.reasons import Reason
from fleetns._plan.clock import PruneClock
from fleetns._plan.desired import DesiredState
from fleetns._plan.records import Record
from fleetns._reconcile.attempt import Attempt, Carryover
from fleetns._reconcile.cluster import ClusterState
from fleetns._reconcile.workloads import check_workloads

BATCH = 500
"""Plans take memory, so no more than this many are held at once."""

_NOTHING = Carryover()


class Reconciler:
    """Batches may run side by side, as long as no namespace is in two."""

    def __init__(self, cluster: ClusterState, pool: Executor, *, dry_run: bool) -> None:
        self.cluster = cluster
        self._pool = pool
        self.dry_run = dry_run
        self.clock = PruneClock()
        self._terms_ended = 0
        self._carryovers: dict[str, Carryover] = {}

    def abandon(self) -> None:
        """Stop the passes that are under way. Under a later term they would write what is out of date."""
        self._terms_ended += 1
        self._carryovers.clear()  # The other leader's writes cannot be told from a lost one of ours.

    def reconcile(
        self, names: Sequence[str], desired: DesiredState, advance: Callable[[], None] = lambda: None
    ) -> list[Outcome]:
        """`advance` is called as each namespace is finished."""
        term = self._terms_ended

        def check_term() -> None:
            if term != self._terms_ended:
                raise ApiError(0, "another replica has led since this pass began", reason=Reason.NOT_LEADER)

        ledger, accounts = self.cluster.ledger.view(), self.cluster.accounts()
        desired, clock = desired.without(ledger.faults), self.clock
        attempts = [
            Attempt(
                name,
                self.cluster,
                ledger,
                desired,
                accounts,
                clock.waited(name, desired.times_read),
                self._carryovers.pop(name, _NOTHING),
                check_term,
                dry_run=self.dry_run,
            )
            for name in names
        ]
        if self.dry_run:
            self._rehearse(attempts, Attempt.preview, desired, advance)
        else:
            self._write(attempts, desired, advance)
        for attempt in attempts:
            clock.note(attempt.outcome.namespace, attempt.plan.delays, time.monotonic())
            if attempt.carryover != _NOTHING and term == self._terms_ended:
                self._carryovers[attempt.outcome.namespace] = attempt.carryover
        return [attempt.conclude() for attempt in attempts]

    def _write(self, attempts: list[Attempt], desired: DesiredState, advance: Callable[[], None]) -> None:
        if in_doubt := [attempt for attempt in attempts if attempt.lost]:
            self._each(in_doubt, Attempt.look_for_lost_write, advance)
            self._replanned([attempt for attempt in in_doubt if not attempt.finished])
        unfinished = [attempt for attempt in attempts if not attempt.finished]
        while unfinished:
            untried = [attempt for attempt in unfinished if attempt.needs_rehearsal]
            self._rehearse(untried, Attempt.rehearse, desired, advance)
            recorded = self._record([attempt for attempt in unfinished if not attempt.finished])
            self._each(recorded, Attempt.execute, advance)
            unfinished = self._replanned([attempt for attempt in unfinished if not attempt.finished])
        settled = self._replanned([attempt for attempt in attempts if attempt.plan.provisional])
        for attempt in set(settled).difference(self._record(settled)):
            attempt.outcome.retry = True

    def _rehearse(
        self,
        attempts: list[Attempt],
        act: Callable[[Attempt], None],
        desired: DesiredState,
        advance: Callable[[], None],
    ) -> None:
        """The dry runs come first, so that workloads are listed once for all that turn out to need them."""
        self._each(attempts, act, advance)
        while wanted := {each.outcome.namespace: level for each in attempts if (level := each.unchecked)}:
            exempt = desired.pod_security.exempt_runtime_classes
            checks = check_workloads(self.cluster.kube, self._pool, wanted, exempt)
            attempts = [attempt for attempt in attempts if attempt.outcome.namespace in wanted]
            for attempt in attempts:
                attempt.take_in(checks[attempt.outcome.namespace])
            self._each(attempts, act, advance)

    def _replanned(self, attempts: list[Attempt]) -> list[Attempt]:
        ledger = self.cluster.ledger.view()
        for attempt in attempts:
            attempt.replan(ledger)
        return attempts

    def _record(self, attempts: list[Attempt]) -> list[Attempt]:
        """Returns those whose records are now safe in the ledger."""
        updates: defaultdict[str, dict[Slot, Record | None]] = defaultdict(dict)
        for attempt in attempts:
            for manager, record in attempt.plan.records.items():
                before = attempt.recorded.get(manager)
                if record != before and (either := record or before):
                    updates[either.repo][either.namespace, manager] = record
        unrecorded: dict[str, ApiError] = {}
        for repo, slots in updates.items():
            try:
                attempts[0].check_term()
                self.cluster.ledger.commit(repo, slots, self.cluster.home)
            except ApiError as error:
                unrecorded.update((namespace, error) for namespace, _ in slots)
        for attempt in attempts:
            failure = unrecorded.get(attempt.outcome.namespace)
            if failure and not (failure.status == 409 and attempt.survives_race()):
                attempt.fail(failure, "cannot write the ledger, which comes before any namespace: ")
        return [attempt for attempt in attempts if attempt.outcome.namespace not in unrecorded]

    def _each(
        self, attempts: list[Attempt], act: Callable[[Attempt], object], advance: Callable[[], None]
    ) -> None:
        outage = _Outage(self.cluster.kube.concurrency)

        def run(attempt: Attempt) -> None:
            try:
                if attempt.plan.steps or attempt.lost:
                    outage.check()
                act(attempt)
                outage.note(None)
            except ApiError as error:
                outage.note(error)
                attempt.fail(error)
            if attempt.finished:
                advance()

        talkative = [each for each in attempts if each.plan.steps or each.plan.contested or each.lost]
        # A lone write, such as a drift repair, does not queue behind another batch's thousand.
        pooled = {attempt: self._pool.submit(run, attempt) for attempt in talkative if len(talkative) > 1}
        try:
            for attempt in attempts:
                if attempt in pooled:
                    pooled[attempt].result()
                else:
                    run(attempt)
        finally:
            for future in pooled.values():
                future.cancel()  # On Ctrl-C, what has not started must not start.


class _Outage:
    """Once a whole round of requests has gone unanswered, the rest fail at once instead of timing out."""

    def __init__(self, patience: int) -> None:
        self._patience = max(patience, 4)
        self._lock = threading.Lock()
        self._unanswered: list[ApiError] = []

    def note(self, error: ApiError | None) -> None:
        with self._lock:
            if error and error.status == 0:
                self._unanswered.append(error)
            elif len(self._unanswered) < self._patience:
                self._unanswered.clear()

    def check(self) -> None:
        with self._lock:
            if len(self._unanswered) >= self._patience:
                raise self._unanswered[0].with_traceback(None)
