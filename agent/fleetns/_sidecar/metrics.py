"""Prometheus metrics. Every label has a small, fixed set of values, all published from the start."""

from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from fleetns._model.outcomes import Outcome
from fleetns._model.problems import Problem
from fleetns._model.results import Action
from fleetns._plan.desired import DesiredState
from fleetns._status.health import Health

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    def __init__(
        self, state: Callable[[], DesiredState], health: Callable[[], Health], *, dry_run: bool
    ) -> None:
        self._state, self._health, self._dry_run = state, health, dry_run
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.reconciles = self._counter("reconciles", "Namespaces reconciled.", "result", "success", "error")
        self.changes = self._counter("changes", "Keys written to namespaces.", "action", *Action)
        self.fetches = self._counter("fetches", "Looks at a repo.", "result", "changed", "unchanged", "error")
        self.webhooks = self._counter(
            "webhooks", "Webhook deliveries.", "result", "accepted", "ignored", "unauthorized", "refused"
        )
        self.reconcile_seconds = self._histogram("reconcile", "Time to reconcile a batch of namespaces.")
        self.fetch_seconds = self._histogram("fetch", "Time to fetch and read a repo.")
        self.leader = self._gauge("leader", "1 while this replica holds the lease.")
        self.queue_depth = self._gauge("queue_depth", "Namespaces waiting to be reconciled.")
        self.configuration_valid = self._gauge(
            "configuration_valid", "0 while the newest one is not in force."
        )
        self.repos = self._gauge("repos", "Repos in the configuration.")
        self.repos_failing = self._gauge("repos_failing", "Repos that cannot be fetched, or have errors.")
        self.bundles = self._gauge("bundles", "Bundles declared for this cluster.")
        self.namespaces_failing = self._gauge("namespaces_failing", "Namespaces whose last pass had errors.")

    def reconciled(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        failed = sum(bool(outcome.errors) for outcome in outcomes)
        self.reconcile_seconds.observe(seconds)
        self.reconciles.labels("error").inc(failed)
        self.reconciles.labels("success").inc(len(outcomes) - failed)

    def warned(self, problem: Problem) -> None:
        """Of something that happened once, such as the loss of somebody else's key."""

    def fetched(self, result: str, seconds: float) -> None:
        self.fetches.labels(result).inc()
        self.fetch_seconds.observe(seconds)

    def _counter(self, name: str, text: str, label: str, *values: str) -> Counter:
        counter = Counter(f"fleetns_{name}", text, [label], registry=self.registry)
        for value in values:
            counter.labels(value)
        return counter

    def _histogram(self, name: str, text: str) -> Histogram:
        return Histogram(f"fleetns_{name}_duration_seconds", text, buckets=_SECONDS, registry=self.registry)

    def _gauge(self, name: str, text: str) -> Gauge:
        return Gauge(f"fleetns_{name}", text, registry=self.registry)
