"""Judges a soak by the audit log and the namespaces' history. It shares no code with the product."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tests.chaos.authors import POD_SECURITY, declarations
from tests.support.cluster import BYSTANDERS

FOREIGN = "no foreign key changed"
DECLARED = "no declared key removed"
IDENTITY = "no write as the wrong identity"
CONVERGED = "everything converged"
FLAT = "memory, threads and descriptors flat"
ALIVE = "no crash"
PROPERTIES = (FOREIGN, DECLARED, IDENTITY, CONVERGED, FLAT, ALIVE)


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


@dataclass
class Diary:
    """What the soak itself did."""

    home: str
    eras: list = field(default_factory=lambda: [Era(0, {}, {})])
    own_revisions: set = field(default_factory=set)
    """The versions that the soak wrote. Every other one is fleetns's."""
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
        self.eras.append(Era(revision, declared, in_flight))
        for bundle in bundles:
            user = self.accounts[bundle.manager] = f"system:serviceaccount:{self.home}:{bundle.account}"
            self.entitled[user, bundle.namespace].update(bundle.values)

    def era_of(self, revision):
        return self.eras[bisect_left(self.eras, revision, key=lambda era: era.revision) - 1]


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
    def __init__(self, diary, versions):
        self._diary = diary
        self.latest = {}
        self.edits = []
        """Those that fleetns made, each with the value that somebody else had last given the key."""
        self.theirs = defaultdict(dict)
        """By namespace: the values that must be there for as long as no bundle declares their keys."""
        self.recreated = set()
        for version in versions:
            self._take(version)

    def may_be_from_backup(self):
        """Somebody else's keys in a re-created namespace. A bundle that had the same goes on holding them."""
        undeclared = (
            (name, key) for name in self.recreated for key, value in self.theirs[name].items() if value
        )
        return set(undeclared) - self._diary.eras[-1].declared.keys()

    def _take(self, version):
        name, previous = version.namespace, self.latest.get(version.namespace)
        self.latest[name] = version
        if version.uid is None:
            del self.theirs[name]
            self.recreated.add(name)
            return
        before, theirs = previous.values if previous else {}, self.theirs[name]
        for key in sorted(before.keys() | version.values.keys()):
            old, new = before.get(key), version.values.get(key)
            if old == new:
                continue
            if version.revision in self._diary.own_revisions:
                theirs[key] = new
                continue
            self.edits.append((Edit(version.revision, name, key, old, new), theirs.get(key)))
            if key not in POD_SECURITY:  # Only those are given back.
                theirs.pop(key, None)

    def harm(self):
        for edit, theirs in self.edits:
            era, slot = self._diary.era_of(edit.revision), (edit.namespace, edit.key)
            if slot not in era.in_flight:
                yield Violation(FOREIGN, f"{edit}, though no bundle declared it")
            elif edit.new in era.in_flight[slot]:
                continue
            elif slot in era.declared:
                yield Violation(DECLARED, f"{edit}, though {', '.join(era.declared[slot])} declared it")
            elif edit.new != (owed := theirs if edit.key in POD_SECURITY else None):
                yield Violation(FOREIGN, f"{edit}, where {owed!r} was to be given back")
            elif edit.old == theirs:
                yield Violation(FOREIGN, f"{edit}, though that value was somebody else's")

    def differences(self):
        """Between the namespaces as they are and as they must end up, in values and in owners."""
        declared = self._diary.eras[-1].declared
        present = {(name, key) for name, version in self.latest.items() for key in version.values}
        owed = {(name, key) for name, values in self.theirs.items() for key in values}
        for name, key in sorted(present | owed | declared.keys()):
            live, wanted = self.latest[name], declared.get((name, key), {})
            expected = next(iter(wanted.values()), self.theirs[name].get(key))
            holders = {manager for manager in live.holders.get(key, ()) if manager.startswith("fleetns/")}
            if live.values.get(key) != expected:
                yield Violation(CONVERGED, f"{name} {key[1]} is {live.values.get(key)!r}, not {expected!r}")
            elif holders != wanted.keys() and (name, key) not in self.may_be_from_backup():
                yield Violation(CONVERGED, f"{name} {key[1]} is held by {sorted(holders)}, not {[*wanted]}")


def writes_in(audit, namespaces):
    """All that fleetns asked for, dry runs and refused ones too."""
    return [
        event
        for event in audit
        if event["user"]["username"] not in BYSTANDERS and event["objectRef"].get("name") in namespaces
    ]


def impostures(diary, writes, edits):
    authors = defaultdict(set)
    for event in writes:
        query, name = parse_qs(urlsplit(event["requestURI"]).query), event["objectRef"]["name"]
        status, user = event["responseStatus"], event.get("impersonatedUser", event["user"])["username"]
        if 'cannot impersonate resource "serviceaccounts"' in status.get("message", ""):
            continue  # Refused before it had an identity.
        manager = query.get("fieldManager", ["no manager"])[0]
        if user != diary.accounts.get(manager, user) or (user, name) not in diary.entitled:
            yield Violation(IDENTITY, f"{event['verb']} of {name} for {manager} was made as {user}")
        if status["code"] < 300 and "dryRun" not in query:
            authors[int(event["responseObject"]["metadata"]["resourceVersion"])].add(user)
    for edit, _ in edits:
        if users := authors.get(edit.revision):
            if not any(edit.key in diary.entitled.get((user, edit.namespace), ()) for user in users):
                yield Violation(IDENTITY, f"{edit}, as {', '.join(users)}, whose bundles never declared it")
        elif not any(edit.revision in outage for outage in diary.outages):
            yield Violation(IDENTITY, f"{edit}, and the audit log does not say who did that")


def growth(samples):
    for what, first, last, allowed in zip(Usage._fields, samples[0], samples[-1], ALLOWANCE, strict=True):
        if last - first > allowed:
            yield Violation(FLAT, f"{what} grew from {first} to {last}")
