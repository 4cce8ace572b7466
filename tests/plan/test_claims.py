"""Each bundle's stance, and as whom it writes."""

from dataclasses import replace

import pytest

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.managers import FLEET
from fleetns._model.readings import RepoPolicy
from fleetns._model.selector import Requirement, Selector
from fleetns._plan.accounts import Accounts
from fleetns._plan.claims import Stance
from fleetns._plan.desired import Release
from fleetns._plan.records import RUN
from tests.support.world import World, reasons

A = {"a": "1"}


@pytest.fixture
def world():
    world = World()
    world.apply("x", A, service_account="team")
    return world


@pytest.mark.parametrize(
    ("declared", "reading", "stance", "stays"),
    [
        ({}, {}, Stance.ACTIVE, False),
        ({"paused": True}, {}, Stance.PAUSED, True),
        ({"namespace": "other"}, {}, Stance.LEAVING, False),
        ({"namespace": "other", "keep_resources": True}, {}, Stance.LEAVING, False),
        ({"namespace": "other", "paused": True}, {}, Stance.PAUSED, True),
        (None, {}, Stance.LEAVING, False),
        (None, {"policy": RepoPolicy(paused=True)}, Stance.PAUSED, True),
        (None, {"policy": RepoPolicy(keep_resources=True)}, Stance.RELEASING, True),
        (None, {"scope": ("x*",)}, Stance.LEAVING, False),
        (None, {"scope": ("y",)}, Stance.FOREIGN, True),
        (None, {"read_at": None}, Stance.FOREIGN, True),
        (None, {"location": None}, Stance.FOREIGN, True),
    ],
)
def test_stances(world, declared, reading, stance, stays):
    world.repos["repo"] = reading
    plan = world.remove("x") if declared is None else world.apply("x", {}, **declared)
    assert ([claim.stance for claim in plan.claims], world.labels) == ([stance], A if stays else {})


@pytest.mark.parametrize(("managers", "pruned"), [([RUN], True), ([RUN, ""], False), (["", RUN], True)])
def test_a_departed_repo_is_pruned_only_if_run_was_the_last_to_manage_it(world, managers, pruned):
    for managed_by in managers:
        world.settings["managed_by"] = managed_by
        world.sync()
    world.settings["managed_by"], world.repos["repo"] = RUN, {"location": None}
    (claim,) = world.remove("x").claims
    assert (claim.prune_kind is PruneKind.DEPARTED, not world.labels) == (pruned, pruned)


def test_a_scope_does_not_reach_a_bundle_whose_path_is_unknown(world):
    world.ledger, world.repos["repo"] = {}, {"scope": ("*",), "policy": RepoPolicy(service_account="team")}
    world.remove("x")
    assert world.labels == A


@pytest.mark.parametrize(
    ("named", "existing", "writer"),
    [
        ("team", {"team", "fleet-default"}, "team"),
        (None, {"fleet-default"}, "fleet-default"),
        (None, set(), None),
    ],
)
def test_the_named_account_else_the_default_else_itself(named, existing, writer):
    world = World()
    world.accounts = existing
    world.apply("x", A, service_account=named)
    assert world.writers == [writer]
    world.remove("x")
    assert world.writers == [writer]


def test_a_missing_account_is_not_replaced_by_a_stronger_one(world):
    world.accounts = {"fleet-default"}
    assert reasons(world.apply("x", {}, service_account="team").errors) == ["AccountMissing"]
    (error,) = world.remove("x").errors
    assert "kubectl label namespace ns a-" in error.remedy
    assert "fleetns release repo --bundle x --as-self" in error.remedy
    assert world.labels == A
    world.edit("admin", "a", None)
    assert (world.sync().errors, world.ledger) == ([], {})


def test_writing_as_itself_can_be_forbidden():
    world = World()
    world.repos["repo"] = {"policy": RepoPolicy(require_service_account=True)}
    assert (reasons(world.apply("x", A).errors), world.labels) == (["AccountRequired"], {})
    assert (
        Accounts("agent", set(), never_as_self=True).fault(None, required=False).reason == "AccountRequired"
    )


@pytest.mark.parametrize("account", ["taem", "ops"], ids=["missing", "forbidden"])
def test_a_deleted_bundle_is_pruned_as_the_last_account_that_could_write(world, account):
    world.forbidden = {"ops"}
    assert world.apply("x", A, service_account=account).errors
    world.remove("x")
    assert (world.writers, world.labels) == (["team"], {})


def test_a_new_account_that_may_write_is_recorded_though_it_writes_nothing(world):
    world.apply("x", A, service_account="ops")
    assert world.writers == []
    world.remove("x")
    assert world.writers == ["ops"]


def test_a_bundle_that_moves_is_pruned_as_the_account_that_it_had_here(world):
    world.apply("x", A, namespace="other", service_account="ops")
    assert world.writers == ["team"]


@pytest.mark.parametrize(
    ("policy", "fallback", "writers"),
    [
        (RepoPolicy(), (), []),
        (RepoPolicy(service_account="team"), (), ["team"]),
        (RepoPolicy(service_account="team"), None, []),
        (RepoPolicy(service_account="ops", allowed_accounts=frozenset({"ops", "team"})), (), []),
    ],
)
def test_without_the_ledger_only_a_repos_sole_account_prunes(world, policy, fallback, writers):
    world.ledger, world.fallback, world.repos["repo"] = {}, fallback, {"policy": policy}
    plan = world.remove("x")
    assert (world.writers, reasons(plan.warnings)) == (writers, [] if writers else ["PruneHeld"])


def test_the_selector_is_judged_on_the_labels_before_the_write():
    world, selector = World(), Selector((Requirement("a", "Exists"),))
    world.repos["repo"] = {"bundle_policies": {"x": RepoPolicy(namespace_selector=selector)}}
    assert (reasons(world.apply("x", A).errors), world.labels) == (["PolicyViolation"], {})
    world.edit("admin", "a", "0")
    assert (world.sync().errors, world.labels) == ([], A)


@pytest.mark.parametrize(
    ("as_self", "accounts", "writer"),
    [(False, {"team"}, "team"), (True, {"team"}, None), (False, set(), None)],
)
def test_a_release_leaves_the_values_and_forgets_one_bundle(world, as_self, accounts, writer):
    world.apply("y", {"b": "1"})
    world.repos, world.accounts, world.settings["release"] = {}, accounts, Release("repo", "x", as_self)
    world.sync()
    assert (world.writers, world.labels) == ([writer], A | {"b": "1"})
    assert list(world.ledger) == list(world.live.holdings) == ["fleetns/repo/y"]


def test_names_too_long_for_a_manager_still_find_their_repo():
    world, repo, name = World(), "r" * 63, "b" * 100
    world.repos[repo] = {"policy": RepoPolicy(service_account="team")}
    world.apply(name, A, repo=repo, service_account="team")
    world.ledger = {}
    world.bundles[name] = replace(world.bundles[name], labels={})
    world.sync()
    assert world.labels == {}


@pytest.mark.parametrize("unable", [{"service_account": "taem"}, {"paused": True}])
def test_a_departed_repos_key_waits_for_a_renamed_repo_that_cannot_write(world, unable):
    world.settings["managed_by"] = RUN
    world.sync()
    world.repos["repo"] = {"location": None}
    world.declare("y", A, repo="other", **unable)
    assert "PruneHeld" in reasons(world.remove("x").warnings)
    assert world.labels == A


def test_what_holds_a_vanished_bundle_holds_a_key_that_fleet_writes_back_for_it(world):
    world.remove("x")
    world.hold(Hold(cause="all are gone", remedy="", kinds=PruneKind.VANISHED))
    world.edit(FLEET, "a", "1")
    assert (reasons(world.sync().warnings), world.labels) == (["PruneHeld"], A)


def test_a_hold_that_passes_is_pending_unless_another_lasts(world):
    passing, lasting = Hold(cause="a rollout", remedy="", passes=True), Hold(cause="a typo", remedy="")
    world.hold(passing)
    plan = world.apply("x", {})
    assert (reasons(plan.pending), plan.warnings, world.labels) == (["PruneHeld"], [], A)
    world.hold(passing, lasting)
    plan = world.sync()
    assert (plan.pending, ["a typo" in warning.message for warning in plan.warnings]) == ([], [True])


def test_an_unknown_account_is_named_before_a_doubt_about_the_source(world):
    world.ledger = {}
    world.hold(Hold(cause="registered anew", remedy="", unless_managed_by="agent/here"))
    (warning,) = world.remove("x").warnings
    assert "no record of the account" in warning.message
