"""What a hold does to the key that it covers."""

from dataclasses import replace

import pytest

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.managers import FLEET
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, WARN
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity
from fleetns._sources.holds import until_fetched
from tests.support.world import World, reasons

A = {"a": "1"}
DOUBT = Hold(cause="there is a doubt", remedy="End it.", repo="repo")
BLOCKING, DELAY = replace(DOUBT, blocks=True), replace(DOUBT, delay=60)


def holding(hold, labels=A, **more):
    """A world whose bundle x has vanished under this hold."""
    world = World()
    world.apply("x", labels, service_account="team", **more)
    world.hold(hold)
    world.remove("x")
    return world


@pytest.mark.parametrize(
    ("hold", "listed"),
    [(DOUBT, "warnings"), (replace(DOUBT, reason=Reason.EMPTY), "errors"), (DELAY, "pending")],
)
def test_it_is_shown_with_its_cause_and_the_key_goes_when_it_lifts(hold, listed):
    world = holding(hold)
    plan = world.sync()
    (shown,) = getattr(plan, listed)
    assert [*plan.warnings, *plan.errors, *plan.pending] == [shown]
    assert (shown.reason, shown.bundle, shown.namespace) == (hold.reason, "x", "ns")
    assert "label a is held: there is a doubt" in shown.message and "End it." in str(shown)
    assert (world.labels, plan.holding) == (A, {"fleetns/repo/x"})
    world.hold()
    assert (world.sync().holding, world.labels) == (set(), {})


def test_it_stops_neither_other_prunes_nor_changes():
    world = World()
    world.apply("x", {"a": "1", "b": "1", "c": "1"})
    world.hold(replace(DOUBT, keys=frozenset("a")))
    world.apply("x", {"c": "2"})
    assert world.labels == {"a": "1", "c": "2"}


def test_a_shared_key_is_held_if_it_is_for_either_bundle():
    world = World()
    world.declare("x", A)
    world.apply("y", A, repo="other")
    world.hold(DOUBT)
    world.remove("x", "y")
    assert (world.written, world.labels) == ([], A)


def test_a_key_that_fleet_writes_back_can_be_held():
    world = World()
    world.apply("x", A)
    world.remove("x")
    world.hold(replace(DOUBT, kinds=PruneKind.WRITTEN_BACK))
    world.edit(FLEET, "a", "1")
    assert (reasons(world.sync().warnings), world.labels) == (["PruneHeld"], A)


def test_a_repo_that_has_not_been_tried_holds_leftovers():
    world = World(prune_leftovers=True)
    world.repos["other"] = {"read_at": None}
    world.edit(FLEET, "a", "1")
    assert (reasons(world.apply("x", {}).pending), world.labels) == (["Leftover"], A)


def test_a_leftover_waits_until_every_repo_has_been_fetched_since():
    world = World(prune_leftovers=True)
    world.hold(*(until_fetched(repo) for repo in world.repos))
    world.now, world.repos["other"] = 10, {"read_at": 9}
    world.edit(FLEET, "a", "1")
    for _ in range(2):
        assert (reasons(world.apply("x", {}).pending), world.labels) == (["PruneHeld"], A)
    world.repos["other"] = {}
    assert (world.sync().pending, world.labels) == ([], {})


def test_keep_resources_releases_nothing_until_the_hold_lifts():
    world = holding(replace(DOUBT, keys=frozenset("a")), A | {"b": "1"}, keep_resources=True)
    assert (world.written, len(world.live.held_by("fleetns/repo/x"))) == ([], 2)
    world.hold()
    world.sync()
    assert (world.labels, world.live.holdings, world.ledger) == (A | {"b": "1"}, {}, {})


class TestADelay:
    def test_ends_with_a_reading_made_after_it(self):
        world = holding(DELAY)
        world.now, world.repos["repo"] = 100, {"read_at": 59}
        assert world.sync().pending
        world.repos["repo"] = {"read_at": 60}
        assert (world.sync().pending, world.labels) == ([], {})

    @pytest.mark.parametrize("interruption", ["another hold", "a return"])
    def test_starts_again(self, interruption):
        world = holding(DELAY)
        world.now = 100
        if interruption == "another hold":
            world.hold(DELAY, DOUBT)
        else:
            world.declare("x", A)
        world.sync()
        world.hold(DELAY)
        world.bundles.clear()
        for world.now, labels in ((101, A), (160, A), (161, {})):
            world.sync()
            assert world.labels == labels


class TestAnotherBundle:
    @pytest.mark.parametrize("hold", [DOUBT, DELAY])
    def test_takes_the_key_at_once(self, hold):
        world = holding(hold)
        plan = world.apply("y", {"a": "2"}, repo="other")
        assert (plan.errors, plan.pending, world.labels) == ([], [], {"a": "2"})
        assert list(world.ledger) == ["fleetns/other/y"]

    @pytest.mark.parametrize("drifts", [False, True])
    def test_is_blocked_by_a_firm_hold(self, drifts):
        world = holding(BLOCKING)
        world.edit("admin", "a", None if drifts else "1")
        assert (reasons(world.apply("y", {"a": "2"}, repo="other").errors), world.labels) == (["Conflict"], A)

    def test_stays_blocked_in_a_namespace_from_a_backup(self):
        world = holding(BLOCKING)
        world.declare("y", {"a": "2"}, repo="other")
        world.re_create(world.live.values, "velero")
        for _ in range(2):
            assert (reasons(world.sync().errors), world.labels) == (["Conflict"], A)

    def test_that_agrees_and_leaves_again_does_not_take_the_key_with_it(self):
        world = holding(BLOCKING)
        assert world.apply("y", A, repo="other").errors == []
        world.remove("y")
        assert world.labels == A


class TestRepair:
    @pytest.mark.parametrize("hold", [DOUBT, BLOCKING, DELAY])
    @pytest.mark.parametrize("drift", [None, "2"])
    def test_puts_the_key_back_as_its_account(self, hold, drift):
        world = holding(hold)
        world.edit("admin", "a", drift)
        (step,) = world.sync().steps
        assert (world.labels, world.writers) == (A, ["team"])
        assert step.changes[0].note == "put back, since its prune is held"

    def test_leaves_a_key_that_is_to_be_cleared_by_hand(self):
        world = holding(replace(DOUBT, repairs=False))
        assert "kubectl label namespace ns a-" in world.sync().warnings[0].remedy
        world.edit("admin", "a", None)
        assert (world.sync().warnings, world.labels) == ([], {})

    @pytest.mark.parametrize(
        ("name", "held", "drift", "result"),
        [
            (ENFORCE, "baseline", "privileged", "baseline"),
            (ENFORCE, "baseline", None, "baseline"),
            (ENFORCE, "baseline", "restricted", "restricted"),
            (ENFORCE, "privileged", None, None),
            (ENFORCE_VERSION, "v1.30", None, None),
            (ENFORCE_VERSION, "v1.30", "v1.25", "v1.30"),
        ],
    )
    def test_never_loosens_pod_security(self, name, held, drift, result):
        world = holding(DOUBT, {name: held})
        world.edit("admin", name, drift)
        world.sync()
        assert world.labels.get(name) == result

    @pytest.mark.parametrize("name", [ENFORCE, WARN])
    def test_nor_goes_below_what_a_missing_label_falls_to(self, name):
        world = holding(DOUBT, {name: "baseline"})
        world.settings["pod_security"] = PodSecurity(admission=ClusterAdmission({ENFORCE: "restricted"}))
        world.edit("admin", ENFORCE, "restricted")
        world.edit("admin", name, None)
        world.sync()
        assert name not in world.labels

    def test_two_held_values_do_not_take_turns(self):
        world = holding(replace(DOUBT, repo=None))
        world.repos["repo"] = {"read_at": None}
        world.edit("admin", "a", None)
        world.apply("y", {"a": "2"}, repo="other")
        world.remove("y")
        world.repos["repo"] = {}
        for _ in range(2):
            assert (world.sync().steps, world.labels) == ([], {"a": "2"})

    def test_a_value_too_long_for_the_ledger_is_held_but_not_put_back(self):
        world = holding(DOUBT, A | {"long": "x" * 40_000})
        assert world.labels.keys() == {"a", "long"}
        world.edit("admin", "a", None)
        world.edit("admin", "long", None)
        world.sync()
        assert world.labels == A
