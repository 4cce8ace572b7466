from fleetns._model.pins import Pin
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._plan.desired import DesiredState
from tests.support.world import bundle, live_with

DESIRED = DesiredState(readings=(Reading(repo="repo", bundles=(bundle("x", namespace="declared"),)),))


def test_a_namespace_needs_a_plan_if_it_is_declared_recorded_held_or_pinned():
    recorded = [("fleetns/repo/gone", "recorded"), ("fleetns/repo-2/x", "not given")]
    assert DESIRED.namespaces([live_with({"fleetns/other/x": {"a": "1"}})], recorded) == {
        "declared",
        "recorded",
    }
    assert DESIRED.namespaces([live_with({"fleetns/repo/gone": {"a": "1"}})], ()) == {"declared", "ns"}
    assert DesiredState(pins=(Pin(("n?",), {"a": "1"}),)).namespaces([live_with({})], ()) == {"ns"}


def test_a_repo_whose_ledger_is_damaged_is_left_alone_and_holds_prunes():
    desired = DESIRED.without({"repo": Problem(message="damaged")})
    assert (desired.acts_for("fleetns/repo/x"), desired.namespaces((), ())) == (False, set())
    assert [each.repo for each in (*desired.all_errors, *desired.readings[0].holds)] == ["repo", "repo"]
