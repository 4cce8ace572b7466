"""The planner on its own: seeded histories with conflicts, refusals and crashes between writes."""

import random
from dataclasses import replace

import pytest

from fleetns._model.declarations import Declaration
from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET, RESTORED
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Findings, plan_namespace
from fleetns._plan.records import DROPPED_FOR_SECONDS
from fleetns._plan.writes import Verb, Write
from fleetns._podsecurity.levels import ENFORCE, LEVELS
from fleetns._podsecurity.policy import PodSecurity

NAMES = ("a", "b", ENFORCE)
LEVEL = Key(Field.LABEL, ENFORCE)


class World:
    """One namespace and its ledger."""

    def __init__(self, **settings):
        self.live, self.ledger, self.now = LiveNamespace("ns", "uid"), {}, 0
        self.bundles, self.refused, self.settings = {}, set(), settings

    def declare(self, name, labels, **more):
        """Bundles in upper case belong to a second repo."""
        repo = "other" if name.isupper() else "repo"
        self.bundles[name] = Declaration(
            name=name, repo=repo, path=name, namespace="ns", labels=labels, **more
        )

    def edit(self, manager, name, value):
        key = Key(Field.LABEL, name)
        if value is None:
            self.live = Write(Verb.REMOVE, manager, None, {key: ""}).applied_to(self.live)
        elif self.live.values.get(key) != value:
            held = {each: self.live.values[each] for each in self.live.held_by(manager)}
            self.live = Write(Verb.APPLY, manager, None, {**held, key: value}).applied_to(self.live)

    def plan(self):
        repos = tuple(
            Reading(repo=repo, bundles=tuple(b for b in self.bundles.values() if b.repo == repo))
            for repo in ("repo", "other")
        )
        refusals = {
            f"fleetns/{repo}/{n}": Problem(message="no") for n in self.refused for repo in ("repo", "other")
        }
        intent = DesiredState(readings=repos, **self.settings)
        return plan_namespace(
            self.live, self.ledger.values(), intent, Accounts("", set()), Findings(refusals), self.now
        )

    def record(self, plan):
        self.ledger = {
            manager: record for manager, record in {**self.ledger, **plan.records}.items() if record
        }

    def sync(self, crash_after=None):
        """Returns each write, with the namespace before and after it."""
        plan, history = self.plan(), []
        self.record(plan)
        for step in plan.steps[:crash_after]:
            history.append((step.write, self.live, step.write.applied_to(self.live)))
            self.live = history[-1][2]
        if crash_after is None and plan.provisional:
            self.record(self.plan())
        return history


def disturb(world, rng):
    name, key = rng.choice("xyZ"), rng.choice(NAMES)
    match rng.choice(["declare", "declare", "declare", "delete", "admin", "fleet", "refuse"]):
        case "declare":
            labels = {each: rng.choice(LEVELS) for each in rng.sample(NAMES, rng.randint(0, 3))}
            world.declare(name, labels, paused=rng.random() < 0.1, keep_resources=rng.random() < 0.1)
        case "delete":
            world.bundles.pop(name, None)
        case "admin":
            world.edit("admin", key, rng.choice([*LEVELS, None]))
        case "fleet":
            world.edit(FLEET, key, rng.choice([*LEVELS, None]))
        case "refuse":
            world.refused = {name} if rng.random() < 0.5 else set()


@pytest.mark.parametrize("floor", [None, "baseline"])
def test_random_histories(floor):
    writes = 0
    for seed in range(120):
        rng, world = random.Random(seed), World(pod_security=PodSecurity(floor=floor))
        for _ in range(25):
            disturb(world, rng)
            crash_after = rng.choice([None, None, None, 0, 1, 2])
            able = [b for b in world.bundles.values() if not b.paused and b.name not in world.refused]
            wanted = {Key(Field.LABEL, name) for bundle in able for name in bundle.labels}
            for write, before, after in world.sync(crash_after):
                writes += 1
                assert write.claim.bundle not in world.refused, seed
                assert wanted & before.values.keys() <= after.values.keys(), seed
                for key in (before.held_by("admin") | before.held_by(RESTORED)) - wanted:
                    assert after.values[key] == before.values[key], seed
                old, new = (LEVELS.index(each.values.get(LEVEL, "privileged")) for each in (before, after))
                assert not floor or new >= min(old, LEVELS.index(floor)), seed
            if crash_after is None:
                settled, again = dict(world.ledger), world.plan()
                world.record(again)
                assert (again.steps, world.ledger) == ([], settled), seed
                for bundle in able:
                    if not any(error.bundle == bundle.name for error in again.errors):
                        assert bundle.labels.items() <= world.live.labels.items(), seed
    assert writes > 1000


@pytest.mark.parametrize("crash_after", range(3))
def test_a_crash_anywhere_in_a_hand_over_loses_no_displaced_value(crash_after):
    world = World()
    world.edit("admin", ENFORCE, "restricted")
    world.declare("x", {ENFORCE: "baseline"})
    world.sync()
    del world.bundles["x"]
    world.declare("y", {ENFORCE: "privileged"})
    world.sync(crash_after)
    del world.bundles["y"]
    world.sync()
    assert world.live.values == {LEVEL: "restricted"}


def test_a_pruned_key_is_watched_for_a_day_and_then_forgotten():
    world = World()
    world.declare("x", {"a": "1"})
    world.sync()
    del world.bundles["x"]
    world.sync()
    world.edit(FLEET, "a", "1")
    assert world.sync() and not world.live.values
    world.now += DROPPED_FOR_SECONDS
    world.edit(FLEET, "a", "1")
    assert (world.sync(), world.ledger) == ([], {})


def test_churning_keys_does_not_grow_the_record():
    world = World()
    for round_ in range(5):
        world.now += 1
        world.declare("x", {f"k{round_}-{n}": "" for n in range(150)})
        world.sync()
    assert [len(record.dropped) for record in world.ledger.values()] == [200]


def test_a_debt_outlasts_a_helm_release_that_shares_the_key():
    world = World()
    world.edit("admin", ENFORCE, "restricted")
    world.declare("x", {ENFORCE: "privileged"})
    world.sync()
    helm = {Key(Field.ANNOTATION, "meta.helm.sh/release-name"): "app"}
    world.live = Write(Verb.APPLY, FLEET, None, {**helm, LEVEL: "privileged"}).applied_to(world.live)
    world.declare("x", {})
    assert world.sync() == []
    world.live = Write(Verb.APPLY, FLEET, None, helm).applied_to(world.live)
    world.sync()
    assert world.live.values[LEVEL] == "restricted"


def test_a_key_with_no_recorded_holder_is_not_pruned():
    world = World()
    world.declare("x", {"a": "1"})
    world.sync()
    world.live = replace(world.live, holdings={})
    world.declare("x", {})
    assert (world.plan().steps, [warning.reason for warning in world.plan().warnings]) == ([], ["PruneHeld"])


def test_drift_under_a_forged_bundles_name_is_repaired():
    world = World()
    world.declare("x", {ENFORCE: "restricted"})
    world.sync()
    world.edit("fleetns/forged/bundle", ENFORCE, "privileged")
    world.sync()
    assert world.live.values == {LEVEL: "restricted"}


def test_an_update_under_a_bundles_name_is_somebody_elses():
    entry = {
        "manager": "fleetns/repo/x",
        "operation": "Update",
        "fieldsV1": {"f:metadata": {"f:labels": {"f:a": {}}}},
    }
    metadata = {
        "name": "ns",
        "uid": "u",
        "resourceVersion": "1",
        "labels": {"a": "1"},
        "managedFields": [entry],
    }
    world = World()
    world.live = LiveNamespace.parse({"metadata": metadata})
    assert world.sync() == []
