"""The writes of a plan, their order, and the creation of a namespace."""

import pytest

from fleetns._model.readings import RepoPolicy
from fleetns._plan.writes import Verb, Write
from fleetns._podsecurity.levels import ENFORCE
from fleetns._podsecurity.policy import PodSecurity
from tests.support.world import LEVEL, World, label, live_with, reasons

A = {"a": "1"}


@pytest.mark.parametrize(
    ("verb", "values", "holdings"),
    [
        (Verb.APPLY, {}, {"them": {"shared": "1", "theirs": "1"}}),
        (Verb.APPLY, {"theirs": "1"}, {"us": {"theirs": "1"}, "them": {"shared": "1", "theirs": "1"}}),
        (Verb.APPLY, {"theirs": "2"}, {"us": {"theirs": "2"}, "them": {"shared": "1"}}),
        (Verb.REMOVE, {"shared": "1"}, {"us": {"ours": "1"}, "them": {"theirs": "1"}}),
    ],
)
def test_what_the_server_makes_of_a_write(verb, values, holdings):
    live = live_with({"us": {"ours": "1", "shared": "1"}, "them": {"shared": "1", "theirs": "1"}})
    write = Write(verb, "us", None, {label(name): value for name, value in values.items()})
    assert write.applied_to(live) == live_with(holdings)


def test_one_write_adds_updates_and_prunes_and_then_there_is_none():
    world = World()
    world.apply("x", {"a": "1", "b": "1"})
    (step,) = world.apply("x", {"b": "2", "c": "1"}).steps
    assert [(each.key, each.action) for each in step.changes] == [
        ("a", "prune"),
        ("b", "update"),
        ("c", "add"),
    ]
    assert world.sync().steps == []


@pytest.mark.parametrize("value", ["1", "2"])
def test_two_bundles_swap_keys_with_no_moment_without_either(value):
    world = World()
    world.declare("x", {"a": "1"})
    world.apply("y", {"b": "1"})
    world.declare("x", {"b": value})
    world.apply("y", {"a": value})
    assert all(len(each.after.values) == 2 for each in world.written)
    assert world.live == live_with({"fleetns/repo/x": {"b": value}, "fleetns/repo/y": {"a": value}}, "uid-0")


class TestAMissingNamespace:
    def world(self, **settings):
        world = World(**settings)
        world.delete()
        return world

    def test_is_pending_and_labelled_once_it_appears(self):
        world = self.world()
        plan = world.apply("x", A)
        assert (reasons(plan.pending), plan.errors, plan.steps, world.ledger) == (
            ["NamespaceMissing"],
            [],
            [],
            {},
        )
        world.re_create()
        assert (world.sync().pending, world.labels) == ([], A)

    def test_is_created_by_the_bundle_that_has_its_level(self):
        world = self.world(create_namespaces=True)
        world.declare("x", A)
        world.apply("y", {ENFORCE: "restricted"}, service_account="team")
        assert (world.writers, world.written[0].after.values) == (["team", None], {LEVEL: "restricted"})

    def test_is_not_created_against_policy(self):
        world = self.world(create_namespaces=True)
        world.repos["repo"] = {"policy": RepoPolicy(may_create_namespaces=False)}
        plan = world.apply("x", A)
        assert (plan.steps, "policy does not let" in plan.pending[0].message) == ([], True)

    def test_is_not_created_below_the_floor(self):
        plan = self.world(create_namespaces=True, pod_security=PodSecurity(floor="baseline")).apply("x", A)
        assert (plan.steps, reasons(plan.errors)) == ([], ["BelowFloor"])
