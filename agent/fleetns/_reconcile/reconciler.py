"""Passes over namespaces, and what one pass hands on to the next."""

import time
from collections.abc import Callable, Iterator, Sequence

from fleetns._kube.client import ApiError
from fleetns._kube.pool import Pool
from fleetns._model.outcomes import Outcome
from fleetns._model.reasons import Reason
from fleetns._plan.clock import PruneClock
from fleetns._plan.desired import DesiredState
from fleetns._reconcile.attempt import Attempt, Carryover
from fleetns._reconcile.batch import Batch
from fleetns._reconcile.cluster import ClusterState

BATCH = 500
"""Plans take memory, so no more than this many are held at once."""

_NOTHING = Carryover()


class Reconciler:
    """Batches may run side by side, as long as no namespace is in two."""

    def __init__(self, cluster: ClusterState, pool: Pool, *, dry_run: bool) -> None:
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
    ) -> Iterator[list[Outcome]]:
        """First the outcomes of all but the slow namespaces, and then theirs, as they come.

        `advance` is called as each namespace is finished.
        """
        term = self._terms_ended
        for ended in self._begin(names, desired, advance, term).run():
            outcomes = [self._conclude(attempt, term) for attempt in ended]
            ended.clear()  # A slow namespace may keep this frame alive for long.
            yield outcomes

    def _begin(
        self, names: Sequence[str], desired: DesiredState, advance: Callable[[], None], term: int
    ) -> Batch:
        def check_term() -> None:
            if term != self._terms_ended:
                raise ApiError(0, "another replica has led since this pass began", reason=Reason.NOT_LEADER)

        ledger, accounts = self.cluster.ledger.view(), self.cluster.accounts()
        desired = desired.without(ledger.faults)
        attempts = (
            Attempt(
                name,
                self.cluster,
                ledger,
                desired,
                accounts,
                self.clock.waited(name, desired.times_read),
                self._carryovers.pop(name, _NOTHING),
                check_term,
                dry_run=self.dry_run,
            )
            for name in names
        )
        return Batch(attempts, self.cluster, self._pool, desired, advance, dry_run=self.dry_run)

    def _conclude(self, attempt: Attempt, term: int) -> Outcome:
        name = attempt.outcome.namespace
        self.clock.note(name, attempt.plan.delays, time.monotonic())
        if attempt.carryover != _NOTHING and term == self._terms_ended:
            self._carryovers[name] = attempt.carryover
        return attempt.conclude()
