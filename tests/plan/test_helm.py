"""Keys that a Namespace manifest sets too. Helm fails if another manager holds one with another value."""

from dataclasses import replace
from random import Random

import pytest

from fleetns._model.managers import FLEET, RESTORED
from fleetns._model.pins import Pin
from fleetns._model.readings import ManifestKey
from fleetns._podsecurity.levels import ENFORCE, LEVELS
from fleetns._podsecurity.policy import PodSecurity
from tests.support.world import World, label, reasons


class HelmWorld(World):
    def manifest(self, name, value):
        """As git shows it or, with no value, Fleet's error."""
        self.repos["repo"] = {"manifests": {"ns": (ManifestKey(label(name), value, "x", "x/ns.yaml:5"),)}}

    def helm(self, name, value):
        """Whether an apply without force goes through."""
        key = label(name)
        if self.live.values.get(key) != value and self.live.holders(key) - {FLEET}:
            return False
        self.share(FLEET, {key: value})
        self.live = replace(self.live, applied_by_fleet=self.live.applied_by_fleet | {key})
        return True

    def sync(self):
        plan = super().sync()
        self.live = replace(self.live, applied_by_fleet=self.live.applied_by_fleet & self.live.held_by(FLEET))
        for each in self.written:
            declared = {label(name) for bundle in self.bundles.values() for name in bundle.labels}
            assert declared & each.before.values.keys() <= each.after.values.keys()
        return plan

    def settled(self):
        errors = reasons(self.sync().errors)
        assert (reasons(self.sync().errors), self.written) == (errors, [])
        return errors


@pytest.fixture
def world():
    return HelmWorld()


@pytest.mark.parametrize("others", [{}, {"other": "1"}])
@pytest.mark.parametrize(("name", "old", "new"), [("a", "1", "2"), (ENFORCE, "baseline", "restricted")])
@pytest.mark.parametrize("shown_by", ["git", "ownership"])
def test_a_commit_can_change_both_while_fleetns_is_down(world, shown_by, name, old, new, others):
    world.apply("x", {name: old} | others)
    world.manifest(name, old) if shown_by == "git" else world.helm(name, old)
    assert (world.settled(), world.labels) == ([], {name: old} | others)
    assert world.live.held_by("fleetns/repo/x") == set(map(label, others))
    assert world.helm(name, new)


@pytest.mark.parametrize("known", ["2", None], ids=["git", "stall"])
def test_a_contradiction_lets_fleet_deploy_and_is_reported(world, known):
    world.apply("x", {"a": "1"})
    assert not world.helm("a", "2")
    world.manifest("a", known)
    assert (world.settled(), world.labels) == ([], {"a": "1"})
    assert world.helm("a", "2")
    assert (world.settled(), world.labels) == (["SetByHelm"], {"a": "2"})


@pytest.mark.parametrize("known", ["privileged", None], ids=["git", "stall"])
@pytest.mark.parametrize("held_by", ["bundle", "pin", "floor"])
def test_a_level_never_yields_to_what_may_be_weaker_and_says_why_fleet_fails(held_by, known):
    pins = (Pin(("ns",), {ENFORCE: "restricted"}),) if held_by == "pin" else ()
    world = HelmWorld(pins=pins, pod_security=PodSecurity(floor="baseline"))
    world.apply("x", {} if pins else {ENFORCE: "restricted"})
    if held_by == "floor":
        world.declare("x", {})
    world.manifest(ENFORCE, known)
    assert ("BlocksHelm" in world.settled()) == bool(known)
    assert not world.helm(ENFORCE, "privileged")


def test_a_forged_manager_weakens_no_level_and_a_stricter_one_stands(world):
    world.helm(ENFORCE, "privileged")
    assert (world.apply("x", {ENFORCE: "baseline"}).errors, world.labels) == ([], {ENFORCE: "baseline"})
    world.edit("admin", ENFORCE, None)
    world.helm(ENFORCE, "restricted")
    assert (world.settled(), world.labels) == (["SetByHelm"], {ENFORCE: "restricted"})


def test_a_level_that_waits_for_clean_pods_does_not_hold_up_the_commit_that_mends_them():
    world = HelmWorld(pod_security=PodSecurity(hold_on_violations=True))
    world.apply("x", {ENFORCE: "baseline"})
    world.violations = ("a pod violates it",)
    world.manifest(ENFORCE, "restricted")
    assert reasons(world.apply("x", {ENFORCE: "restricted"}).pending) == ["PodsViolate"]
    assert world.helm(ENFORCE, "restricted")


@pytest.mark.parametrize("drift", [None, "2"])
def test_a_key_left_to_helm_is_still_repaired_and_is_pruned_if_helm_never_took_it(world, drift):
    world.manifest("a", "1")
    world.apply("x", {"a": "1"})
    world.edit("admin", "a", drift)
    assert (world.settled(), world.labels, world.live.holders(label("a"))) == ([], {"a": "1"}, set())
    world.repos["repo"] = {}
    assert (world.apply("x", {}).warnings, world.labels) == ([], {})


def test_a_key_that_moves_to_a_manifest_and_back_is_never_absent(world):
    world.apply("x", {"a": "1"})
    world.manifest("a", "2")
    world.declare("x", {})
    assert (world.settled(), world.labels) == ([], {"a": "1"})
    world.repos["repo"] = {}
    world.apply("x", {"a": "1"})
    assert world.live.holders(label("a")) == {"fleetns/repo/x"}


def test_another_repos_manifest_has_no_say(world):
    world.apply("x", {"a": "1", ENFORCE: "restricted"})
    theirs = (ManifestKey(label("a"), "2", "theirs"), ManifestKey(label(ENFORCE), "privileged", "theirs"))
    world.repos["other"] = {"manifests": {"ns": theirs}}
    assert (world.apply("x", {ENFORCE: "restricted"}).errors, world.labels) == ([], {ENFORCE: "restricted"})


def test_the_name_that_helm_gives_every_namespace_shows_no_manifest(world):
    world.helm("name", "ns")
    assert (world.apply("x", {"name": "other"}).errors, world.labels) == ([], {"name": "other"})


@pytest.mark.parametrize(("name", "values"), [("a", ("1", "2")), (ENFORCE, LEVELS)])
def test_in_any_order_of_commits_deployments_and_drift_helm_gets_through_and_no_level_is_weak(name, values):
    for seed in range(60):
        world, random, ours, theirs = HelmWorld(), Random(seed), None, None
        for _ in range(8):
            step = random.choice(["declare", "manifest", "drift", "deploy"])
            value = random.choice([*values, None])
            if step == "declare":
                ours = value
            elif step == "manifest":
                theirs = value
            elif step == "drift":
                world.edit("admin", name, value)
            world.declare("x", {name: ours} if ours else {})
            world.repos["repo"] = {}
            if theirs:
                world.manifest(name, theirs)
            world.settled()
            is_weaker = name == ENFORCE and ours and theirs and LEVELS.index(theirs) < LEVELS.index(ours)
            strangers = world.live.holders(label(name)) & {"admin", RESTORED}
            if step == "deploy" and theirs and not strangers:
                assert world.helm(name, theirs) != bool(is_weaker), seed
                world.settled()
            if ours and (is_weaker or label(name) not in world.live.applied_by_fleet):
                assert world.labels[name] == ours, seed
            if ours and name == ENFORCE:
                assert LEVELS.index(world.labels[name]) >= LEVELS.index(ours), seed


def test_what_stops_fleet_is_the_first_error(world):
    world.helm("a", "2")
    world.apply("x", {"a": "1", ENFORCE: "restricted"})
    world.manifest(ENFORCE, "baseline")
    assert [error.reason for error in world.sync().errors] == ["BlocksHelm", "SetByHelm"]
