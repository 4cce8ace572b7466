"""Namespaces and their ledger as plain values, on which plans are carried out in the reconciler's order."""

from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from fleetns._model.declarations import Declaration
from fleetns._model.holds import PruneKind
from fleetns._model.keys import Field, Key, keyed, labels_in
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._plan.accounts import Accounts
from fleetns._plan.clock import PruneClock
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Findings, plan_namespace
from fleetns._plan.prunes import Prune, holds_on
from fleetns._plan.records import Record
from fleetns._plan.writes import Verb, Write
from fleetns._podsecurity.levels import ENFORCE

FORBIDDEN = Problem(message="it may not patch the namespace", reason=Reason.FORBIDDEN)


def label(name):
    return Key(Field.LABEL, name)


LEVEL = label(ENFORCE)


def bundle(name, labels=None, *, repo="repo", namespace="ns", **more):
    return Declaration(name=name, repo=repo, path=name, namespace=namespace, labels=labels or {}, **more)


def live_with(holdings, uid="uid"):
    """`holdings` has each manager's labels."""
    values = {key: value for labels in holdings.values() for key, value in keyed(labels, {}).items()}
    keys = {manager: frozenset(map(label, labels)) for manager, labels in holdings.items()}
    return LiveNamespace("ns", uid, values=values, holdings=keys)


def reasons(problems):
    return [each.reason for each in problems]


def held(holds, name, kind=PruneKind.DROPPED, **record):
    """How these holds stop the prune of a label, or None. `record` says whose it is."""
    record = Record(**{"repo": "repo", "bundle": "old", "namespace": "ns", "path": "old", **record})
    for hold in holds_on(Prune(kind, label(name), record), holds):
        return "blocked" if hold.blocks else "held" if hold.delay is None else "delayed"
    return None


class Written(NamedTuple):
    write: Write
    before: LiveNamespace
    after: LiveNamespace


class Namespace:
    """One namespace and its part of the ledger. `forbidden` has the accounts that may not write it."""

    def __init__(self, name="ns"):
        self._uids = (f"uid-{number}" for number in count())
        self.live = LiveNamespace(name, next(self._uids))
        self.ledger, self.forbidden, self.clock = {}, set(), PruneClock()
        self.fallback, self.violations = (), ()
        self.written = []

    @property
    def labels(self):
        return labels_in(self.live.values)

    def edit(self, manager, name, value):
        """Somebody else's update. None removes the label."""
        key = label(name)
        if value is None:
            self.live = Write(Verb.REMOVE, manager, None, {key: ""}).applied_to(self.live)
        elif self.live.values.get(key) != value:
            self.share(manager, {key: value})

    def share(self, manager, values):
        """Somebody else's apply, which also holds the values that it leaves as they are."""
        theirs = {each: self.live.values[each] for each in self.live.held_by(manager)}
        self.live = Write(Verb.APPLY, manager, None, {**theirs, **values}).applied_to(self.live)

    def delete(self):
        self.live = LiveNamespace(self.live.name)

    def re_create(self, values=None, manager=None):
        holdings = {manager: frozenset(values)} if manager and values else {}
        self.live = LiveNamespace(self.live.name, next(self._uids), values=values or {}, holdings=holdings)

    def reconcile(self, desired, accounts, now, crash_after=None):
        """Returns the plan that was carried out, or None if the process died after that many writes."""
        waited = self.clock.waited(self.live.name, desired.times_read)
        refusals, self.written = {}, []

        def plan():
            findings = Findings(refusals, self.violations, waited, self.fallback)
            return plan_namespace(self.live, self.ledger.values(), desired, accounts, findings, int(now))

        def refused(claims):
            found = [c.manager for c in claims if c and c.able and c.account in self.forbidden]
            refusals.update(dict.fromkeys(found[:1], FORBIDDEN))
            return found

        while True:
            made = plan()
            writers = [step.write.claim for step in made.steps]
            if (made.unproven or made.entangled) and refused([*made.unproven, *writers]):
                continue
            self._record(made)
            for step in made.steps:
                if len(self.written) == crash_after:
                    return None
                if refused([step.write.claim]):
                    break
                after = replace(step.write.applied_to(self.live), uid=self.live.uid or next(self._uids))
                self.written.append(Written(step.write, self.live, after))
                self.live = after
            else:
                break
        if crash_after is not None:
            return None
        settled = plan() if made.provisional else made
        self._record(settled)
        self.clock.note(self.live.name, settled.delays, now)
        return made

    def _record(self, plan):
        self.ledger = {manager: each for manager, each in {**self.ledger, **plan.records}.items() if each}


class World(Namespace):
    """With bundles that are declared by hand. `settings` are fields of `DesiredState`."""

    def __init__(self, **settings):
        super().__init__()
        self.settings, self.bundles, self.now = settings, {}, 0
        self.accounts = {"team", "ops"}
        self.repos = defaultdict(dict, repo={}, other={})
        """Further fields of each repo's reading."""

    def declare(self, name, labels, **more):
        self.bundles[name] = bundle(name, labels, **more)

    def apply(self, name, labels, **more):
        self.declare(name, labels, **more)
        return self.sync()

    def remove(self, *names):
        for name in names:
            del self.bundles[name]
        return self.sync()

    def hold(self, *holds):
        self.settings["holds"] = holds

    def desired(self):
        readings = (
            Reading(
                repo=repo,
                bundles=tuple(each for each in self.bundles.values() if each.repo == repo),
                **{"read_at": self.now, **fields},
            )
            for repo, fields in self.repos.items()
        )
        return DesiredState(readings=tuple(readings), read_at=self.now, **self.settings)

    def sync(self, crash_after=None):
        return self.reconcile(self.desired(), Accounts("agent", self.accounts), self.now, crash_after)

    @property
    def writers(self):
        """The account of each write of the last pass."""
        return [each.write.claim and each.write.claim.account for each in self.written]
