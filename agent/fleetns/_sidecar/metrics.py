"""Prometheus metrics. Every label has a small, fixed set of values, all published from the start."""

import collections
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from fleetns._model.outcomes import Outcome
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Action
from fleetns._plan.desired import DesiredState
from fleetns._status.health import HELD, Health

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
_OTHER = "Other"
_BUNDLE_REASONS = (
    *(Reason.APPLIED, Reason.PAUSED, Reason.DRY_RUN, Reason.NAMESPACE_MISSING, Reason.PODS_VIOLATE, *HELD),
    *(Reason.FORBIDDEN, Reason.REFUSED, Reason.ACCOUNT_MISSING, Reason.ACCOUNT_REQUIRED),
    *(Reason.NOT_IMPERSONATED, Reason.OVERRULED, Reason.CONTENDED, Reason.PROGRESSING_WITH_RETRY),
    *(Reason.INVALID, Reason.POLICY_VIOLATION, Reason.CONFLICT, Reason.BELOW_FLOOR, Reason.PINNED, _OTHER),
)


class Metrics:
    def __init__(
        self, state: Callable[[], DesiredState], health: Callable[[], Health], *, dry_run: bool
    ) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(_StateCollector(state, health))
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
        self._gauge("dry_run", "1 if it only reports, and writes no namespace.").set(dry_run)
        self._last_pass = self._gauge(
            "last_successful_pass_timestamp_seconds", "When a namespace was last reconciled with no error."
        )
        self._keys_lost = Counter(
            "fleetns_foreign_keys_lost", "Other people's keys that Fleet deleted.", registry=self.registry
        )
        # No increase shows in a counter that is already 1 at its first scrape.
        self._last_loss = self._gauge(
            "last_foreign_key_lost_timestamp_seconds", "When Fleet last deleted somebody else's key."
        )

    def reconciled(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        failed = sum(bool(outcome.errors) for outcome in outcomes)
        self.reconcile_seconds.observe(seconds)
        self.reconciles.labels("error").inc(failed)
        self.reconciles.labels("success").inc(len(outcomes) - failed)
        if len(outcomes) > failed:
            self._last_pass.set_to_current_time()

    def warned(self, problem: Problem) -> None:
        """Of something that happened once, such as the loss of somebody else's key."""
        if problem.reason == Reason.FOREIGN_KEY_DELETED:
            self._keys_lost.inc()
            self._last_loss.set_to_current_time()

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


class ShieldMetrics:
    """Published only where the webhook is served."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self.reviews = Counter(
            "fleetns_shield_reviews", "Reviews answered.", ["operation", "result"], registry=registry
        )
        self.seconds = Histogram(
            "fleetns_shield_review_duration_seconds",
            "Time to answer a review.",
            ["operation"],
            buckets=(0.001, 0.005, 0.02, 0.1, 0.5, 3, 5),
            registry=registry,
        )
        self.refusals = Counter(
            "fleetns_shield_refusals",
            "Calls that got no review. A distrusted certificate or a TCP probe counts as handshake.",
            ["cause"],
            registry=registry,
        )
        self.expiry = Gauge(
            "fleetns_shield_certificate_expiry_timestamp_seconds",
            "When the certificate that the shield serves expires.",
            registry=registry,
        )
        for operation in ("create", "update"):
            self.seconds.labels(operation)
            for result in ("changed", "unchanged", "busy", "error"):
                self.reviews.labels(operation, result)
        for cause in ("handshake", "oversized", "malformed", "slow", "busy"):
            self.refusals.labels(cause)


@dataclass(frozen=True)
class _StateCollector:
    """The gauges that are worked out at each scrape, so that none can be left stale."""

    state: Callable[[], DesiredState]
    health: Callable[[], Health]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        health, readings = self.health(), self.state().readings
        reasons = collections.Counter(each.reason for each in health.bundles.values())
        reasons[_OTHER] = sum(count for reason, count in reasons.items() if reason not in _BUNDLE_REASONS)
        yield _by(
            "reason", _BUNDLE_REASONS, reasons, "bundles_by_reason", "Bundles, by their Ready condition."
        )
        yield _by("level", health.levels, health.levels, "namespaces", "Namespaces, by their enforce label.")
        yield _by("reason", HELD, health.holds, "prunes_held", "Bundles with a prune that is held.")
        yield _one(health.waiting_prunes, "prunes_waiting", "Bundles with a prune that only waits.")
        yield _one(health.trouble is not None, "work_stopped", "1 while no bundle can be maintained.")
        yield _one(
            sum(map(_is_unreadable, readings)), "repos_unreadable", "Repos that cannot be read in full."
        )
        yield _one(
            _oldest_fetch(readings),
            "last_successful_fetch_timestamp_seconds",
            "When the repo that has gone longest without it was last read. Only polled ones are read often.",
        )


def _one(value: float, name: str, text: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"fleetns_{name}", text, value)


def _by(
    label: str, values: Iterable[str], counts: Mapping[str, int], name: str, text: str
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"fleetns_{name}", text, labels=[label])
    for value in values:
        family.add_metric([value], counts.get(value, 0))
    return family


def _is_unreadable(reading: Reading) -> bool:
    """An error about no repo is the configuration's, which every repo carries."""
    return any(error.repo and not error.bundle for error in reading.errors)


def _oldest_fetch(readings: Sequence[Reading]) -> int:
    """The oldest, so that a repo that works cannot hide one that does not. 0 while one has not been read."""
    oldest = min((reading.read_at or 0 for reading in readings), default=0)
    return int(time.time() - time.monotonic() + oldest) if oldest else 0
