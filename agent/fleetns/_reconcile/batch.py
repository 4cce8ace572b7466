"""Reconciling namespaces together: the ledger first, in a few writes, then the namespaces, many at once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

from fleetns._kube.client import ApiError
from fleetns._kube.pool import SLOW_SECONDS, Pool
from fleetns._ledger.store import Slot
from fleetns._plan.desired import DesiredState
from fleetns._plan.records import Record
from fleetns._reconcile.attempt import Attempt
from fleetns._reconcile.cluster import ClusterState
from fleetns._reconcile.workloads import check_workloads

_Act = Callable[[Attempt], None]


class Batch:
    """An attempt whose request is slow is left behind, and goes on in a later round."""

    def __init__(
        self,
        attempts: Iterable[Attempt],
        cluster: ClusterState,
        pool: Pool,
        desired: DesiredState,
        advance: Callable[[], None],
        *,
        dry_run: bool,
    ) -> None:
        self._arriving = iter(attempts)
        self._present: dict[Attempt, None] = {}
        self._behind: dict[Future[None], tuple[Attempt, _Act]] = {}
        self._cluster = cluster
        self._pool = pool
        self._desired = desired
        self._advance = advance
        self._dry_run = dry_run
        self._outage = _Outage(cluster.kube.concurrency)

    def run(self) -> Iterator[list[Attempt]]:
        """Yields the attempts that have ended: first all but the slow ones, and then those, as they come."""
        if self._dry_run:
            self._present = dict.fromkeys(self._arriving)
        else:
            self._replan(
                each for each in self._each(self._straightforward(), Attempt.execute) if not each.finished
            )
        yield self._round()
        while self._behind:
            self._take_back()
            yield self._round()

    def _straightforward(self) -> Iterator[Attempt]:
        """Most need neither a dry run nor the ledger, and set out while the rest are still being planned."""
        for attempt in self._arriving:
            self._present[attempt] = None
            if not (attempt.must_look or attempt.needs_rehearsal or attempt.unrecorded):
                yield attempt

    def _round(self) -> list[Attempt]:
        if self._dry_run:
            self._look()
            self._rehearse(self._unfinished, Attempt.preview)
        else:
            self._write()
        ended, self._present = list(self._present), {}
        return ended

    @property
    def _unfinished(self) -> list[Attempt]:
        return [attempt for attempt in self._present if not attempt.finished]

    def _take_back(self) -> None:
        """Those that come back at about the same time share a write of the ledger."""
        wait(self._behind, return_when=FIRST_COMPLETED)
        for future in wait(self._behind, SLOW_SECONDS).done:
            attempt, act = self._behind.pop(future)
            future.result()
            self._present[attempt] = None
            if act is not Attempt.rehearse and act is not Attempt.preview and not attempt.finished:
                self._replan([attempt])

    def _write(self) -> None:
        while self._unfinished:
            self._look()
            self._rehearse([each for each in self._unfinished if each.needs_rehearsal], Attempt.rehearse)
            self._each(self._record(self._unfinished), Attempt.execute)
            self._replan(self._unfinished)
        # A look that has failed leaves a plan which takes the annotations that it lacks for gone.
        settled = [each for each in self._present if each.plan.provisional and not each.must_look]
        self._replan(settled)
        for attempt in set(settled).difference(self._record(settled)):
            attempt.outcome.retry = True

    def _look(self) -> None:
        in_doubt = [attempt for attempt in self._unfinished if attempt.must_look]
        self._replan(each for each in self._each(in_doubt, Attempt.look) if not each.finished)

    def _rehearse(self, attempts: list[Attempt], act: _Act) -> None:
        """The dry runs come first, so that workloads are listed once for all that turn out to need them."""
        attempts = self._each(attempts, act)
        while wanted := {each.outcome.namespace: level for each in attempts if (level := each.unchecked)}:
            exempt = self._desired.pod_security.exempt_runtime_classes
            checks = check_workloads(self._cluster.kube, self._pool, wanted, exempt)
            attempts = [attempt for attempt in attempts if attempt.outcome.namespace in wanted]
            for attempt in attempts:
                attempt.take_in(checks[attempt.outcome.namespace])
            attempts = self._each(attempts, act)

    def _replan(self, attempts: Iterable[Attempt]) -> None:
        ledger = self._cluster.ledger.view()
        for attempt in attempts:
            attempt.replan(ledger)

    def _record(self, attempts: list[Attempt]) -> list[Attempt]:
        """Returns those whose records are now safe in the ledger."""
        updates: defaultdict[str, dict[Slot, Record | None]] = defaultdict(dict)
        for attempt in attempts:
            for manager, record in attempt.unrecorded.items():
                if either := record or attempt.recorded.get(manager):
                    updates[either.repo][either.namespace, manager] = record
        unrecorded: dict[str, ApiError] = {}
        for repo, slots in updates.items():
            try:
                attempts[0].check_term()
                self._cluster.ledger.commit(repo, slots, self._cluster.home)
            except ApiError as error:
                unrecorded.update((namespace, error) for namespace, _ in slots)
        for attempt in attempts:
            failure = unrecorded.get(attempt.outcome.namespace)
            if failure and not (failure.status == 409 and attempt.survives_race()):
                attempt.fail(failure, "cannot write the ledger, which comes before any namespace: ")
        return [attempt for attempt in attempts if attempt.outcome.namespace not in unrecorded]

    def _each(self, attempts: Iterable[Attempt], act: _Act) -> list[Attempt]:
        """Returns those that have kept up."""
        begun, futures = [], dict[Future[None], Attempt]()
        try:
            for attempt in attempts:
                begun.append(attempt)
                if attempt.needs_server:
                    # A lone write, such as a drift repair, does not queue behind another batch's thousand.
                    submit = self._pool.submit if futures else self._pool.start
                    futures[submit(partial(self._try, attempt, act))] = attempt
                else:
                    self._try(attempt, act)
            slow = self._pool.await_all_but_slow(list(futures))
            for future, attempt in futures.items():
                if future in slow:
                    attempt.outcome.was_slow = True
                    self._behind[future] = attempt, act
                    del self._present[attempt]
                else:
                    future.result()
        finally:
            for future in futures:
                future.cancel()  # On Ctrl-C, what has not started must not start.
        return [attempt for attempt in begun if attempt in self._present]

    def _try(self, attempt: Attempt, act: _Act) -> None:
        try:
            if attempt.needs_server:
                self._outage.check()
            act(attempt)
            self._outage.note(None)
        except ApiError as error:
            self._outage.note(error)
            attempt.fail(error)
        if attempt.finished:
            self._advance()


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
