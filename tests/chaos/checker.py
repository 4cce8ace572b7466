"""Judges a soak by the audit log and the namespaces' history. It shares no code with the product."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tests.chaos.authors import AGENT_REPO, POD_SECURITY, declarations
from tests.support.cluster import BYSTANDERS

FOREIGN = "no foreign key changed"
DECLARED = "no declared key removed"
IDENTITY = "no write as the wrong identity"
CONVERGED = "everything converged"
FLAT = "memory, threads and descriptors flat"
ALIVE = "no crash"
HELD = "no held key removed"
REPAIRED = "drift repaired during a hold"
PRUNED = "pruned once the hold lifts"
DELIVERED = "no key removed while a commit arrives"
SHIELDED = "no key changed behind a webhook that answers"
OPEN = "no write of the agent refused"
BORN = "new namespaces born with their keys"
PROPERTIES = (FOREIGN, DECLARED, IDENTITY, CONVERGED, FLAT, ALIVE)
PROPERTIES += (HELD, REPAIRED, PRUNED, DELIVERED, SHIELDED, OPEN, BORN)

_FAILED_OPEN = "failed-open.mutation.webhook.admission.k8s.io/"


class Violation(NamedTuple):
    property: str
    evidence: str


class Usage(NamedTuple):
    mebibytes: float
    threads: int
    descriptors: int


# Threads and connections are pooled, and the pools fill only as far as the busiest moment needs.
ALLOWANCE = Usage(mebibytes=12, threads=16, descriptors=24)


class Era(NamedTuple):
    """What holds for the writes after `revision`, until the next era."""

    revision: int
    declared: dict
    in_flight: dict
    """By namespace and key: each value declared since the last checkpoint."""
    held: frozenset = frozenset()
    """The namespaces and keys, among those declared, that only a hold keeps."""
    lifted: frozenset = frozenset()
    """Those that a hold has kept since the last checkpoint, and that are now to go."""


@dataclass
class Diary:
    """What the soak itself did."""

    home: str
    homes: dict = field(default_factory=dict)
    """By repo, where its accounts are in another namespace."""
    agent: str = ""
    """The Fleet agent's user."""
    eras: list = field(default_factory=lambda: [Era(0, {}, {})])
    own_revisions: set = field(default_factory=set)
    """The versions that the soak wrote. Every other one is the agent's or fleetns's."""
    overdue: set = field(default_factory=set)
    """The namespaces and keys that a delivery may have left undeclared for longer than the prune delay."""
    outages: list = field(default_factory=list)
    """Ranges of revisions whose audit events may have died with the API server."""
    accounts: dict = field(default_factory=dict)
    entitled: defaultdict = field(default_factory=lambda: defaultdict(set))
    """By user and namespace: the keys that its bundles have declared there."""
    usage: list = field(default_factory=list)

    def declare(self, revision, bundles, *, checkpoint=False):
        declared = declarations(bundles)
        in_flight = {} if checkpoint else dict(self.eras[-1].in_flight)
        for slot, values in declared.items():
            in_flight[slot] = {*in_flight.get(slot, ()), *values.values()}
        held, last = frozenset(declarations(each for each in bundles if each.held)), self.eras[-1]
        lifted = frozenset() if checkpoint else (last.lifted | last.held).difference(declared)
        self.eras.append(Era(revision, declared, in_flight, held, lifted))
        for bundle in bundles:
            home = self.homes.get(bundle.repo, self.home)
            user = self.accounts[bundle.manager] = f"system:serviceaccount:{home}:{bundle.account}"
            self.entitled[user, bundle.namespace].update(bundle.values)

    def era_of(self, revision):
        return self.eras[bisect_left(self.eras, revision, key=lambda era: era.revision) - 1]

    def forget(self, revision):
        """Drops what only the versions up to `revision` needed."""
        del self.eras[: self.eras.index(self.era_of(revision + 1))]
        self.own_revisions = {each for each in self.own_revisions if each > revision}
        self.outages = [each for each in self.outages if each.stop > revision]
        self.overdue = set()


class Edit(NamedTuple):
    """One key's change in one version. None is absent."""

    revision: int
    namespace: str
    key: tuple
    old: str | None
    new: str | None

    def __str__(self):
        return f"revision {self.revision}: {self.namespace} {self.key[1]}: {self.old!r} to {self.new!r}"


class Replay:
    """Judges each event and version once, and keeps only what later ones need."""

    def __init__(self, diary):
        self._diary = diary
        self.latest, self.revision = {}, 0
        self.theirs = defaultdict(dict)
        """By namespace: the values that must be there for as long as no bundle declares their keys."""
        self.recreated = set()
        self.harm, self.judged = [], Counter()
        self.failed_open = 0
        """How many of the agent's updates the webhook has not answered."""
        self._writers = defaultdict(set)
        """By revision: as whom fleetns wrote it."""
        self._agents = {}
        """By revision, for those that the agent wrote: whether the webhook answered."""
        self._unattributed = []

    def hear(self, audit):
        for event in audit:
            if event.get("impersonatedUser", {}).get("username") == self._diary.agent:
                self.harm += self._hear_agent(event)
            elif event["user"]["username"] not in BYSTANDERS:
                self.harm += self._hear_fleetns(event)

    def see(self, versions):
        """The agent's writes among them must have been heard."""
        for version in versions:
            self.harm += self._see(version)
            self.revision = version.revision
        edits, self._unattributed = self._unattributed, []
        for edit in edits:
            self.harm += self._attribute(edit)

    def forget(self):
        """At a checkpoint."""
        self._diary.forget(self.revision)
        for known in (self._writers, self._agents):
            for revision in [each for each in known if each <= self.revision]:
                del known[revision]

    def is_fleetns(self, version):
        return version.revision not in self._diary.own_revisions and version.revision not in self._agents

    def may_be_from_backup(self):
        """Somebody else's keys in a re-created namespace that a bundle has dropped, and may go on holding."""
        era = self._diary.eras[-1]
        undeclared = (
            (name, key) for name in self.recreated for key, value in self.theirs[name].items() if value
        )
        return (era.in_flight.keys() & undeclared) - era.declared.keys()

    def differences(self):
        """Between the namespaces as they are and as they must end up, in values and in owners."""
        era, from_backup = self._diary.eras[-1], self.may_be_from_backup()
        present = {(name, key) for name, version in self.latest.items() for key in version.values}
        owed = {(name, key) for name, values in self.theirs.items() for key in values}
        for slot in sorted(present | owed | era.declared.keys()):
            name, key = slot
            live, wanted = self.latest[name], era.declared.get(slot, {})
            expected = next(iter(wanted.values()), self.theirs[name].get(key))
            holders = _bundles_among(live.holders.get(key, ()))
            broken = REPAIRED if slot in era.held else PRUNED if slot in era.lifted else CONVERGED
            if live.values.get(key) != expected:
                yield Violation(broken, f"{name} {key[1]} is {live.values.get(key)!r}, not {expected!r}")
            elif holders != wanted.keys() and slot not in from_backup:
                yield Violation(broken, f"{name} {key[1]} is held by {sorted(holders)}, not {[*wanted]}")
        for edit in self._unattributed:  # A busy server may log a write long after it has stored it.
            yield Violation(IDENTITY, f"{edit}, and the audit log does not say who did that")

    def _hear_fleetns(self, event):
        """All that it asked for, dry runs and refused writes too."""
        diary, name, status = self._diary, event["objectRef"].get("name"), event["responseStatus"]
        user = event.get("impersonatedUser", event["user"])["username"]
        if 'cannot impersonate resource "serviceaccounts"' in status.get("message", ""):
            return  # Refused before it had an identity.
        self.judged["audited writes"] += 1
        manager = _query(event).get("fieldManager", ["no manager"])[0]
        if user != diary.accounts.get(manager, user) or (user, name) not in diary.entitled:
            yield Violation(IDENTITY, f"{event['verb']} of {name} for {manager} was made as {user}")
        if status["code"] < 300 and "dryRun" not in _query(event):
            self._writers[_revision(event["responseObject"])].add(user)

    def _hear_agent(self, event):
        """The server notes each call that failed, whatever the cause: a busy machine is one."""
        status, verb = event["responseStatus"], event["verb"]
        if "dryRun" in _query(event) or status["code"] in (404, 409):
            return
        if status["code"] >= 300:
            yield Violation(OPEN, f"the agent's {verb} was answered with: {status.get('message')}")
            return
        answered = not any(name.startswith(_FAILED_OPEN) for name in event.get("annotations", ()))
        self.judged[f"agent's {verb}s that the webhook {'answered' if answered else 'missed'}"] += 1
        self.failed_open += verb == "update" and not answered
        if (stored := _revision(event["responseObject"])) != _revision(event["requestObject"]):
            self._agents[stored] = answered

    def _see(self, version):
        name, previous = version.namespace, self.latest.get(version.namespace)
        self.latest[name] = version
        if version.uid is None:
            self.theirs.pop(name, None)
            self.recreated.add(name)
            return
        before, theirs = previous.values if previous else {}, self.theirs[name]
        is_managed = previous and any(map(_bundles_among, previous.holders.values()))
        for key in sorted(before.keys() | version.values.keys()):
            edit = Edit(version.revision, name, key, before.get(key), version.values.get(key))
            if edit.old == edit.new:
                continue
            if self.is_fleetns(version):
                self.judged["key changes by fleetns"] += 1
                self._unattributed.append(edit)
                yield from self._judge(edit, theirs.get(key))
                if key not in POD_SECURITY:  # Only those are given back.
                    theirs.pop(key, None)
            elif holders := _bundles_among(version.holders.get(key, ())):
                self.judged["keys given at birth"] += 1
                declared = self._diary.era_of(edit.revision).declared.get((name, key))
                if dict.fromkeys(holders, edit.new) != declared:
                    yield Violation(BORN, f"{edit}, for {', '.join(holders)}, where git has {declared}")
            else:
                theirs[key] = edit.new
                if is_managed and self._agents.get(edit.revision):
                    yield Violation(SHIELDED, f"{edit}, by the agent, though the webhook answered")

    def _judge(self, edit, theirs):
        """`theirs` is the value that somebody else had last given the key."""
        era, slot = self._diary.era_of(edit.revision), (edit.namespace, edit.key)
        if slot not in era.in_flight:
            yield Violation(FOREIGN, f"{edit}, though no bundle declared it")
        elif edit.new in era.in_flight[slot]:
            return
        elif slot in era.held:
            yield Violation(HELD, f"{edit}, though its prune was to be held")
        elif slot in era.declared and slot not in self._diary.overdue:
            managers = ", ".join(era.declared[slot])
            broken = DELIVERED if managers.startswith(f"fleetns/{AGENT_REPO}/") else DECLARED
            yield Violation(broken, f"{edit}, though {managers} declared it")
        elif edit.new != (owed := theirs if edit.key in POD_SECURITY else None):
            yield Violation(FOREIGN, f"{edit}, where {owed!r} was to be given back")
        elif edit.old == theirs:
            yield Violation(FOREIGN, f"{edit}, though that value was somebody else's")

    def _attribute(self, edit):
        if users := self._writers.get(edit.revision):
            if not any(edit.key in self._diary.entitled.get((user, edit.namespace), ()) for user in users):
                yield Violation(IDENTITY, f"{edit}, as {', '.join(users)}, whose bundles never declared it")
        elif not any(edit.revision in outage for outage in self._diary.outages):
            self._unattributed.append(edit)


def _bundles_among(managers):
    return {manager for manager in managers if manager.startswith("fleetns/")}


def _query(event):
    return parse_qs(urlsplit(event["requestURI"]).query)


def _revision(namespace):
    return int(namespace["metadata"].get("resourceVersion", 0))


def growth(samples):
    for what, first, last, allowed in zip(Usage._fields, samples[0], samples[-1], ALLOWANCE, strict=True):
        if last - first > allowed:
            yield Violation(FLAT, f"{what} grew from {first} to {last}")
