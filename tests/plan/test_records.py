"""What the ledger remembers: pruned keys, debts, and namespaces that come back from a backup."""

from dataclasses import replace

import pytest

from fleetns._model.managers import FLEET
from fleetns._plan.records import DROPPED_FOR_SECONDS, RUN
from fleetns._plan.writes import Verb, Write
from fleetns._podsecurity.levels import ENFORCE
from tests.support.world import LEVEL, World, reasons

PRIVILEGED = {ENFORCE: "privileged"}


def test_a_pruned_key_is_watched_for_a_day_and_then_forgotten():
    world = World()
    world.apply("x", {"a": "1"})
    world.remove("x")
    world.edit(FLEET, "a", "1")
    assert world.sync().steps and not world.labels
    world.now += DROPPED_FOR_SECONDS
    world.edit(FLEET, "a", "1")
    assert (world.sync().steps, world.ledger) == ([], {})


def test_the_watch_ends_once_another_bundle_has_the_key():
    world = World()
    world.edit("admin", ENFORCE, "privileged")
    world.apply("x", {ENFORCE: "baseline"})
    world.remove("x")
    world.apply("y", {ENFORCE: "baseline"}, keep_resources=True)
    world.remove("y")
    world.edit(FLEET, ENFORCE, "restricted")
    assert (world.sync().steps, world.ledger) == ([], {})


def test_churning_keys_does_not_grow_the_record():
    world = World()
    for round_ in range(5):
        world.now += 1
        world.apply("x", {f"k{round_}-{n}": "" for n in range(150)})
    assert [len(record.dropped) for record in world.ledger.values()] == [200]


class TestADebt:
    @pytest.fixture
    def world(self):
        world = World()
        world.edit("admin", ENFORCE, "restricted")
        world.apply("x", {ENFORCE: "baseline", "a": "1"})
        return world

    @pytest.mark.parametrize("crash_after", range(3))
    def test_survives_a_crash_anywhere_in_a_hand_over(self, world, crash_after):
        del world.bundles["x"]
        world.declare("y", PRIVILEGED)
        world.sync(crash_after)
        world.remove("y")
        assert world.labels == {ENFORCE: "restricted"}

    def test_is_not_owed_to_a_new_namespace_of_that_name(self, world):
        world.re_create()
        world.sync()
        world.remove("x")
        assert world.labels == {}

    @pytest.mark.parametrize("is_owed", [True, False])
    def test_that_may_be_in_an_unreadable_ledger_holds_the_level_alone(self, world, is_owed):
        hidden, world.ledger, world.fallback = list(world.ledger.values()), {}, None
        world.sync()
        (warning,) = world.apply("x", {}).warnings
        assert ("kube-system" in warning.message, world.labels) == (True, {ENFORCE: "baseline"})
        world.fallback = hidden if is_owed else []
        assert (world.sync().warnings, world.labels) == ([], {ENFORCE: "restricted"} if is_owed else {})


class TestWhereTheLedgerInKubeSystemIsUnreadable:
    """Another process has the repo `other`, and our watch of the ledger lags behind that of namespaces."""

    @pytest.fixture
    def world(self):
        world = World()
        world.fallback = None
        return world

    def pass_without_the_others_record(self, world):
        ledger, repos = world.ledger, world.repos
        world.ledger = {manager: each for manager, each in ledger.items() if each.repo == "repo"}
        world.repos = {"repo": {}}
        world.sync()
        world.ledger, world.repos = {**ledger, **world.ledger}, repos

    @pytest.mark.parametrize("before", [{}, {ENFORCE: "restricted"}])
    @pytest.mark.parametrize("is_ours_first", [True, False])
    def test_a_sharer_whose_record_is_late_leaves_no_doubt(self, world, before, is_ours_first):
        world.edit("admin", ENFORCE, before.get(ENFORCE))
        if is_ours_first:
            world.apply("x", PRIVILEGED)
        world.apply("y", PRIVILEGED, repo="other")
        world.declare("x", PRIVILEGED)
        self.pass_without_the_others_record(world)
        if not is_ours_first:
            world.sync()  # The record arrives.
        world.remove("y")
        assert (world.apply("x", {}).warnings, world.labels) == ([], before)

    def test_a_sharer_that_may_have_displaced_a_value_since_does(self, world):
        world.apply("x", PRIVILEGED)
        world.edit("admin", ENFORCE, "restricted")
        world.repos = {"other": {}}
        world.apply("y", PRIVILEGED, repo="other")
        world.repos = {"repo": {}}
        world.ledger = {manager: each for manager, each in world.ledger.items() if each.repo == "repo"}
        world.sync()
        world.live = Write(Verb.APPLY, "fleetns/other/y", None, {}).applied_to(world.live)
        (warning,) = world.apply("x", {}).warnings
        assert ("kube-system" in warning.message, world.labels) == (True, PRIVILEGED)


def wipe_managed_fields(world):
    world.live = replace(world.live, holdings={})


def restore_unseen(world):
    world.re_create(world.live.values, "velero")


def restore_after_a_pass(world):
    values = world.live.values
    world.delete()
    world.sync()
    world.re_create(values, "velero")


@pytest.mark.parametrize("syncs_first", [False, True])
@pytest.mark.parametrize("restore", [wipe_managed_fields, restore_unseen, restore_after_a_pass])
def test_a_key_dropped_from_a_restored_namespace_is_reported_until_it_is_cleared(restore, syncs_first):
    world = World()
    world.apply("x", PRIVILEGED)
    restore(world)
    if syncs_first:
        if restore is wipe_managed_fields:
            world.share("before-first-apply", world.live.values)
        world.sync()
    for _ in range(3):
        assert (reasons(world.apply("x", {}).warnings), world.labels) == (["PruneHeld"], PRIVILEGED)
    world.edit("admin", ENFORCE, None)
    assert (world.sync().warnings, world.labels) == ([], {})


@pytest.mark.parametrize("restored", [False, True])
def test_a_key_of_a_re_created_namespace_is_left_to_a_bundle_that_another_process_syncs(restored):
    world = World()
    world.declare("y", PRIVILEGED, repo="other")
    world.apply("x", PRIVILEGED)
    values = world.live.values
    world.re_create(values if restored else {}, "velero")
    world.live = Write(Verb.APPLY, "fleetns/other/y", None, values).applied_to(world.live)
    del world.bundles["y"]
    world.repos.pop("other", None)
    world.sync()
    assert bool(world.ledger["fleetns/repo/x"].from_backup) is restored
    assert (reasons(world.apply("x", {}).warnings), world.labels) == (["Kept"], PRIVILEGED)
    assert not world.live.held_by("fleetns/repo/x")


def test_two_processes_that_share_a_key_do_not_leave_a_re_created_namespace_to_each_other():
    world, restricted = World(), {ENFORCE: "restricted"}
    world.declare("y", restricted, repo="other")
    world.apply("x", restricted)
    world.re_create({LEVEL: "privileged"}, "admin")
    for repo in ("repo", "other"):
        world.repos = {repo: {}}
        assert (world.sync().errors, world.labels) == ([], restricted)


def test_a_restored_key_that_another_process_may_declare_blocks_until_it_is_removed_and_says_so():
    world, restricted = World(), {ENFORCE: "restricted"}
    world.apply("y", PRIVILEGED, repo="other")
    restore_unseen(world)
    world.remove("y")
    world.repos = {"repo": {}}
    (error,) = world.apply("x", restricted).errors
    assert (error.reason, world.labels) == ("Conflict", PRIVILEGED)
    assert "backup" in error.message and "bundle y of repo other" in error.message
    assert "remove the key" in error.remedy
    world.edit("admin", ENFORCE, None)
    assert (world.sync().errors, world.labels) == ([], restricted)


def test_the_record_of_a_missing_namespace_follows_its_bundle_and_goes_with_it():
    world = World()
    world.apply("x", PRIVILEGED)
    world.delete()
    world.settings["managed_by"] = RUN
    world.sync()
    assert [record.managed_by for record in world.ledger.values()] == [RUN]
    assert (world.remove("x").warnings, world.ledger) == ([], {})
