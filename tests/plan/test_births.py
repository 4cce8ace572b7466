"""What a new namespace is born with."""

from dataclasses import replace

import pytest

from fleetns._model.keys import labels_in
from fleetns._model.managers import FLEET, PINS
from fleetns._model.pins import Pin
from fleetns._model.readings import ManifestKey, RepoPolicy
from fleetns._model.selector import Requirement, Selector
from fleetns._plan.accounts import Accounts
from fleetns._plan.births import plan_birth
from fleetns._plan.live import NAME_LABEL, LiveNamespace
from fleetns._podsecurity.levels import ENFORCE
from fleetns._podsecurity.policy import PodSecurity
from tests.support.world import FORBIDDEN, LEVEL, World, label, live_with

A, B = "fleetns/repo/a", "fleetns/other/b"


def birth_in(world, given=None, *, refused=(), withheld=(), stale=()):
    """`given` has the creator's labels, by manager."""
    unborn = live_with(given or {FLEET: {"name": "ns"}}, uid="")
    unborn = replace(unborn, applied_by_fleet=unborn.held_by(FLEET))
    desired = world.desired()
    readings = (each.with_failure([FORBIDDEN]) if each.repo in stale else each for each in desired.readings)
    desired, accounts = replace(desired, readings=tuple(readings)), Accounts("agent", world.accounts)
    return plan_birth(unborn, world.ledger.values(), desired, accounts, set(refused), set(withheld), 0)


def born(world, *args, **more):
    return labels_in(birth_in(world, *args, **more).values)


def test_it_is_what_the_first_pass_would_leave():
    world = World(pins=(Pin(("n*",), {"pin": "1"}),), pod_security=PodSecurity(hold_on_violations=True))
    world.declare("a", {ENFORCE: "restricted", "a": "1", "both": "1", "torn": "a"}, service_account="team")
    world.declare("b", {"both": "1", "torn": "b", "pin": "2"}, repo="other")
    world.declare("paused", {"p": "1"}, paused=True)
    world.declare("lost", {"l": "1"}, service_account="missing")
    birth = birth_in(world)
    assert labels_in(birth.values) == {ENFORCE: "restricted", "a": "1", "both": "1", "pin": "1"}
    assert {manager: account for manager, (account, _) in birth.writers.items()} == {
        A: "team",
        B: None,
        PINS: None,
    }
    world.sync()
    assert (birth.values, birth.holdings) == (world.live.values, world.live.holdings)


def test_a_level_below_the_floor_is_left_out():
    world = World(pod_security=PodSecurity(floor="baseline"))
    world.declare("a", {ENFORCE: "privileged", "a": "1"})
    assert born(world) == {"a": "1"}


def test_a_policy_is_judged_on_the_creators_labels():
    world = World()
    world.declare("a", {"tenant": "a", "a": "1"})
    world.repos["repo"]["policy"] = RepoPolicy(require_service_account=True)
    assert born(world) == {}
    selector = Selector((Requirement("tenant", "In", ("a",)),))
    world.repos["repo"]["policy"] = RepoPolicy(namespace_selector=selector)
    assert born(world) == {}
    assert born(world, {FLEET: {"tenant": "a"}}) == {"a": "1"}


def test_an_account_that_may_not_write_blocks_nobody_and_a_stale_repo_does():
    world = World()
    world.declare("a", {ENFORCE: "restricted", "a": "1"})
    world.declare("b", {ENFORCE: "privileged", "b": "1"}, repo="other")
    assert born(world, refused=[B]) == {ENFORCE: "restricted", "a": "1"}
    assert born(world, stale=["repo"]) == {"b": "1"}


def test_a_bundle_that_only_contests_a_key_is_asked_about_too():
    world = World()
    world.declare("a", {ENFORCE: "restricted"})
    world.declare("b", {ENFORCE: "privileged"}, repo="other")
    birth = birth_in(world)
    assert (birth.values, birth.holdings, birth.writers.keys()) == ({}, {}, {A, B})


def test_a_stale_repo_does_not_keep_a_pin_out():
    world = World(pins=(Pin(("ns",), {ENFORCE: "restricted"}),))
    world.declare("a", {ENFORCE: "restricted", "a": "1"})
    assert born(world, stale=["repo"]) == {ENFORCE: "restricted"}
    assert born(world, stale=["repo"], withheld=[LEVEL]) == {}


def test_in_a_namespace_that_comes_back_the_last_holder_wins_a_conflict():
    world = World()
    world.apply("a", {ENFORCE: "restricted"})
    world.declare("b", {ENFORCE: "privileged"}, repo="other")
    assert born(world) == {ENFORCE: "restricted"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({FLEET: {ENFORCE: "privileged"}}, {ENFORCE: "baseline", "a": "1"}),
        ({FLEET: {ENFORCE: "restricted", "a": "2"}}, {}),
        ({"kubectl": {ENFORCE: "restricted", "a": "2"}}, {"a": "1"}),
    ],
    ids=["a weaker manifest", "a manifest that stands", "a level that would be owed"],
)
def test_the_creators_own_values(given, expected):
    world = World(prune_leftovers=True)
    world.declare("a", {ENFORCE: "baseline", "a": "1"})
    assert born(world, given) == expected


def test_a_key_that_a_manifest_will_set_is_nobodys():
    world = World()
    world.declare("a", {ENFORCE: "restricted"})
    world.repos["repo"]["manifests"] = {"ns": (ManifestKey(LEVEL, "restricted", "a"),)}
    birth = birth_in(world)
    assert (birth.values, birth.holdings) == ({LEVEL: "restricted"}, {A: {NAME_LABEL}})
    world.declare("a", {ENFORCE: "restricted", "a": "1"})
    assert birth_in(world).holdings == {A: {label("a")}}


def test_a_withheld_key_is_never_set_so_planning_again_comes_to_an_end():
    world = World()
    world.apply("a", {"dropped": "1", "a": "1"})
    world.declare("a", {"a": "1"})
    nobodys = LiveNamespace("ns", values={label("dropped"): "forged"})
    context = world.ledger.values(), world.desired(), Accounts("agent", world.accounts)
    assert labels_in(plan_birth(nobodys, *context, set(), {label("dropped")}, 0).values) == {"a": "1"}
