"""Where each bundle stands, gathered from the namespaces that it has a part in."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

from fleetns._engine.outcome import Outcome, Standing
from fleetns._model.declarations import Declaration
from fleetns._model.managers import bundle_manager
from fleetns._plan.intent import Intent

BundleId = tuple[str, str]
"""Repo and bundle."""


class Posting(NamedTuple):
    standing: Standing
    declaration: Declaration | None
    """What the bundle declared when it came to stand so."""


class Board:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._postings: dict[BundleId, dict[str, Posting]] = {}
        self._in_namespace: dict[str, list[BundleId]] = {}

    def post(self, outcomes: Iterable[Outcome], intent: Intent) -> set[BundleId]:
        """Returns the bundles for which anything is new."""
        news: set[BundleId] = set()
        with self._lock:
            for outcome in outcomes:
                before = {
                    whose: self._take(whose, outcome.namespace) for whose in self._leave(outcome.namespace)
                }
                after = {(each.repo, each.bundle): _posting(each, intent) for each in outcome.standings}
                for whose, posting in after.items():
                    self._postings.setdefault(whose, {})[outcome.namespace] = posting
                if after:
                    self._in_namespace[outcome.namespace] = list(after)
                news.update(whose for whose in {*before, *after} if before.get(whose) != after.get(whose))
        return news

    def of(self, whose: BundleId) -> list[Posting]:
        with self._lock:
            return [posting for _, posting in sorted(self._postings.get(whose, {}).items())]

    def bundles(self) -> list[BundleId]:
        with self._lock:
            return list(self._postings)

    def _leave(self, namespace: str) -> list[BundleId]:
        return self._in_namespace.pop(namespace, [])

    def _take(self, whose: BundleId, namespace: str) -> Posting:
        posting = self._postings[whose].pop(namespace)
        if not self._postings[whose]:
            del self._postings[whose]
        return posting


def _posting(standing: Standing, intent: Intent) -> Posting:
    manager = bundle_manager(standing.repo, standing.bundle)
    repo = intent.repo_of(manager)
    return Posting(standing, repo.by_manager.get(manager) if repo else None)
