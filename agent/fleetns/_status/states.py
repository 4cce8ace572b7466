"""How each bundle stands, gathered from the namespaces that it has a part in."""

import threading
from collections.abc import Iterable
from dataclasses import replace

from fleetns._model.outcomes import BundleState, Outcome
from fleetns._model.problems import Problem
from fleetns._model.readings import Location, Reading

BundleId = tuple[str, str]
"""Repo and bundle."""
PINS_REPORT = "pins.fleetns.io"
"""The NamespaceRepo that exists while a pin cannot be written, since pins belong to no repo."""


class BundleStates:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_bundle: dict[BundleId, tuple[BundleState, ...]] = {}
        self._in_namespace: dict[str, tuple[BundleId, ...]] = {}
        self._pin_errors: dict[str, list[Problem]] = {}

    def update(self, outcomes: Iterable[Outcome]) -> set[BundleId]:
        """Returns the bundles for which anything is new."""
        news: set[BundleId] = set()
        with self._lock:
            for outcome in outcomes:
                name = outcome.namespace
                errors = [error for error in outcome.errors if not error.repo]
                if errors != self._pin_errors.pop(name, []):
                    news.add((PINS_REPORT, ""))
                if errors:
                    self._pin_errors[name] = errors
                before = {whose: self._take(whose, name) for whose in self._in_namespace.pop(name, ())}
                after = {(state.repo, state.bundle): state for state in outcome.states}
                for whose, state in after.items():
                    self._by_bundle[whose] = *self._by_bundle.get(whose, ()), state
                if after:
                    self._in_namespace[name] = tuple(after)
                news.update(whose for whose in {*before, *after} if before.get(whose) != after.get(whose))
        return news

    def of(self, whose: BundleId) -> list[BundleState]:
        with self._lock:
            return sorted(self._by_bundle.get(whose, ()), key=lambda state: state.namespace)

    def bundles(self) -> list[BundleId]:
        with self._lock:
            return list(self._by_bundle)

    def snapshot(self) -> dict[BundleId, tuple[BundleState, ...]]:
        with self._lock:
            return dict(self._by_bundle)

    def of_pins(self) -> Reading:
        """As a repo, which is gone once it has no errors."""
        with self._lock:
            errors = tuple(error for _, each in sorted(self._pin_errors.items()) for error in each)
        named = tuple(
            replace(error, message=f"a pin of {error.namespace}: {error.message}") for error in errors
        )
        return Reading(repo=PINS_REPORT, location=Location("Settings") if errors else None, errors=named)

    def clear(self) -> None:
        with self._lock:
            self._by_bundle, self._in_namespace, self._pin_errors = {}, {}, {}

    def _take(self, whose: BundleId, namespace: str) -> BundleState:
        states = {state.namespace: state for state in self._by_bundle.pop(whose)}
        taken = states.pop(namespace)
        if states:
            self._by_bundle[whose] = tuple(states.values())
        return taken
