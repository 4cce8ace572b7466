"""Who sets a key, and whether it goes, while nothing is in doubt."""

import pytest

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET, PINS, RESTORED
from fleetns._model.pins import Pin
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION
from fleetns._podsecurity.policy import PodSecurity
from tests.support.world import FORBIDDEN, LEVEL, World, label, reasons

A = {"a": "1"}
PRIVILEGED, BASELINE, RESTRICTED = ({ENFORCE: each} for each in ("privileged", "baseline", "restricted"))
HELM = {Key(Field.ANNOTATION, "meta.helm.sh/release-name"): "app"}


@pytest.fixture
def world():
    return World()


class TestSharing:
    def test_a_key_stays_until_its_last_bundle_drops_it(self, world):
        world.declare("x", A | {"b": "2"})
        world.apply("y", A, repo="other")
        assert (world.remove("x").warnings, world.labels) == ([], A)
        world.remove("y")
        assert world.labels == {}

    def test_in_a_new_conflict_nobody_writes_and_other_keys_apply(self, world):
        world.declare("x", {"a": "1", "b": "1"})
        errors = world.apply("y", {"a": "2"}).errors
        assert (reasons(errors), world.labels) == (["Conflict"] * 2, {"b": "1"})
        assert all("bundle x" in each.message and "bundle y" in each.message for each in errors)

    @pytest.mark.parametrize("drift", ["1", "2", None])
    def test_the_holder_keeps_its_value_also_after_drift(self, world, drift):
        world.apply("y", A)
        world.edit("admin", "a", drift)
        assert ([each.bundle for each in world.apply("x", {"a": "2"}).errors], world.labels) == (["x"], A)

    @pytest.mark.parametrize("fate", ["forbidden", "missing"])
    def test_a_bundle_that_may_not_write_blocks_nobody(self, world, fate):
        world.apply("x", A, service_account="team")
        world.forbidden, world.accounts = {"team"}, {"team"} if fate == "forbidden" else set()
        errors = world.apply("y", {"a": "2"}).errors
        assert ([each.bundle for each in errors], world.labels) == (["x"], {"a": "2"})

    def test_a_paused_bundle_keeps_its_value(self, world):
        world.apply("x", A)
        world.declare("x", {"a": "3"}, paused=True)
        assert (reasons(world.apply("y", {"a": "2"}).errors), world.labels) == (["Conflict"], A)

    def test_drift_under_a_forged_bundles_name_is_repaired(self, world):
        world.apply("x", RESTRICTED)
        world.edit("fleetns/forged/bundle", ENFORCE, "privileged")
        world.sync()
        assert world.labels == RESTRICTED

    @pytest.mark.parametrize(("repo", "stays"), [("repo", True), ("other", False)])
    def test_a_key_waits_for_an_heir_that_cannot_write_only_in_its_own_repo(self, world, repo, stays):
        world.apply("x", A)
        world.forbidden = {"team"}
        world.declare("y", A, repo=repo, service_account="team")
        assert reasons(world.remove("x").errors) == [FORBIDDEN.reason]
        assert world.labels == (A if stays else {})

    @pytest.mark.parametrize("unread", [True, False], ids=["unread", "paused"])
    def test_a_frozen_bundle_keeps_a_shared_key_that_another_has_repaired(self, world, unread):
        world.declare("x", RESTRICTED)
        world.apply("y", RESTRICTED, repo="other")
        world.declare("y", RESTRICTED, repo="other", paused=True)
        if unread:
            del world.bundles["y"], world.repos["other"]
        world.edit("admin", ENFORCE, None)
        world.sync()
        assert ("PruneHeld" in reasons(world.remove("x").warnings), world.labels) == (True, RESTRICTED)
        world.repos["other"] = {}
        world.apply("y", {}, repo="other")
        assert world.labels == {}


class TestDropping:
    def test_a_key_that_somebody_else_holds_stays_and_says_who(self, world):
        world.edit("admin", "a", "1")
        world.apply("x", A)
        (warning,) = world.remove("x").warnings
        assert (warning.reason, "admin holds it" in warning.message, world.labels) == ("Kept", True, A)

    @pytest.mark.parametrize("value", ["1", "2"], ids=["shared", "taken over"])
    @pytest.mark.parametrize("helm", [{}, HELM], ids=["by the agent", "by Helm"])
    def test_a_key_that_fleet_holds_goes_unless_it_is_helms(self, world, value, helm):
        world.apply("x", A)
        world.share(FLEET, {label("a"): value, **helm})
        world.remove("x")
        assert world.labels == ({"a": value} if helm else {})

    def test_keep_resources_leaves_the_keys_of_a_bundle_that_is_gone(self, world):
        world.apply("x", A | {"b": "1"}, keep_resources=True)
        world.apply("x", A, keep_resources=True)
        assert reasons(world.remove("x").warnings) == ["Kept"]
        assert (world.labels, world.live.holdings, world.ledger) == (A, {}, {})

    @pytest.mark.parametrize("value", ["1", "2"], ids=["as it was", "taken over by Fleet"])
    def test_keep_resources_keeps_a_shared_key_and_leaves_no_hold(self, world, value):
        world.declare("x", A, keep_resources=True)
        world.apply("y", A)
        world.edit(FLEET, "a", value)
        world.remove("x", "y")
        assert (world.sync().warnings, world.labels, world.ledger) == ([], {"a": value}, {})


class TestGivingBack:
    @pytest.mark.parametrize(
        ("manager", "name", "given_back"),
        [("admin", ENFORCE, True), (FLEET, ENFORCE, False), ("admin", "a", False)],
    )
    def test_only_a_pod_security_value_that_was_not_fleets(self, world, manager, name, given_back):
        world.edit(manager, name, "restricted")
        world.apply("x", {name: "baseline"}, service_account="team")
        world.apply("x", {name: "privileged"}, service_account="team")
        world.remove("x")
        assert (world.labels, set(world.writers)) == (RESTRICTED if given_back else {}, {"team"})
        assert world.live.holdings == ({RESTORED: {LEVEL}} if given_back else {})

    def test_again_after_fleet_writes_the_dropped_value_back(self, world):
        world.edit("admin", ENFORCE, "restricted")
        world.apply("x", PRIVILEGED)
        world.remove("x")
        world.edit(FLEET, ENFORCE, "privileged")
        world.sync()
        assert world.labels == RESTRICTED

    def test_once_a_helm_release_stops_sharing_the_key(self, world):
        world.edit("admin", ENFORCE, "restricted")
        world.apply("x", PRIVILEGED)
        world.share(FLEET, {**HELM, LEVEL: "privileged"})
        assert (reasons(world.apply("x", {}).warnings), world.written) == (["PruneHeld"], [])
        world.live.holdings[FLEET] = frozenset(HELM)
        world.sync()
        assert world.labels == RESTRICTED


class TestLeftovers:
    @pytest.mark.parametrize("prune", [False, True])
    def test_are_reported_or_removed(self, prune):
        world = World(prune_leftovers=prune)
        for manager, name in ((FLEET, "old"), (FLEET, "name"), (FLEET, "shared"), ("admin", "theirs")):
            world.edit(manager, name, "1")
        world.share("admin", {label("shared"): "1"})
        assert reasons(world.apply("x", {}).warnings) == ([] if prune else ["Leftover"])
        assert world.labels.keys() ^ {"name", "shared", "theirs"} == (set() if prune else {"old"})

    @pytest.mark.parametrize("why", ["Helm", "no bundle", "a paused neighbour", "an unable declarer"])
    def test_stay(self, why):
        world = World(prune_leftovers=True)
        world.share(FLEET, {label("a"): "1", **(HELM if why == "Helm" else {})})
        if why != "no bundle":
            world.declare("x", {})
        if why == "a paused neighbour":
            world.declare("y", {}, paused=True)
        if why == "an unable declarer":
            world.declare("y", A, repo="other", service_account="taem")
        world.sync()
        assert world.labels == A


class TestPins:
    @pytest.fixture
    def world(self):
        return World(pins=(Pin(("n*",), BASELINE),))

    def test_are_written_as_itself_and_override_a_bundle(self, world):
        errors = world.apply("x", RESTRICTED | A, service_account="team").errors
        assert (reasons(errors), world.labels, world.writers) == (["Pinned"], BASELINE | A, [None, "team"])

    def test_take_over_from_a_bundle_that_agreed_without_a_gap(self):
        world = World()
        world.apply("x", BASELINE)
        world.settings["pins"] = (Pin(("ns",), BASELINE),)
        world.remove("x")
        assert [each.after.values for each in world.written] == [{LEVEL: "baseline"}] * 2
        assert world.live.holdings == {PINS: {LEVEL}}

    @pytest.mark.parametrize(("pins", "labels"), [(None, BASELINE), ((), RESTRICTED)])
    def test_end_only_when_settings_say_so(self, world, pins, labels):
        world.sync()
        world.settings["pins"] = pins
        world.apply("x", RESTRICTED)
        assert world.labels == labels


class TestTheFloor:
    @pytest.mark.parametrize("labels", [PRIVILEGED, {}], ids=["lowering", "pruning"])
    def test_refuses_one_key_and_applies_the_rest(self, labels):
        world = World(pod_security=PodSecurity(floor="baseline"))
        world.apply("x", RESTRICTED)
        assert (reasons(world.apply("x", labels | A).errors), world.labels) == (
            ["BelowFloor"],
            RESTRICTED | A,
        )

    def test_refuses_to_give_back_a_level_below_it(self):
        world = World(pod_security=PodSecurity(floor="baseline"))
        world.edit("admin", ENFORCE, "privileged")
        world.apply("x", RESTRICTED)
        assert (reasons(world.remove("x").errors), world.labels) == (["BelowFloor"], RESTRICTED)

    @pytest.mark.parametrize("first", ["fleet", "fleetns"])
    @pytest.mark.parametrize("labels", [PRIVILEGED, {}, None], ids=["lowering", "pruning", "deleting"])
    def test_puts_back_what_fleet_takes_below_it(self, labels, first):
        world = World(pod_security=PodSecurity(floor="baseline"))
        world.apply("x", RESTRICTED)
        world.bundles.pop("x") if labels is None else world.declare("x", labels)
        if first == "fleetns":
            world.sync()
        world.edit(FLEET, ENFORCE, (labels or {}).get(ENFORCE))
        for _ in range(2):
            assert (reasons(world.sync().errors), world.labels) == (["BelowFloor"], RESTRICTED)
        assert world.written == []

    @pytest.mark.parametrize(("setter", "errors"), [(FLEET, ["BelowFloor"]), ("admin", [])])
    def test_a_level_below_it_is_adopted_from_an_administrator_but_not_from_fleet(self, setter, errors):
        world = World(pod_security=PodSecurity(floor="baseline"))
        world.edit(setter, ENFORCE, "privileged")
        assert reasons(world.apply("x", PRIVILEGED).errors) == errors
        assert (LEVEL in world.live.held_by("fleetns/repo/x")) == (not errors)

    def test_its_advice_for_a_deleted_bundle_does_not_need_the_bundle(self):
        world = World(pod_security=PodSecurity(floor="baseline"))
        world.apply("x", RESTRICTED)
        (error,) = world.remove("x").errors
        assert "fleetns release repo --bundle x" in error.remedy and "Declare" not in error.remedy

    def test_has_a_version(self):
        world = World(pod_security=PodSecurity(floor_version="v1.30"))
        assert (reasons(world.apply("x", {ENFORCE_VERSION: "v1.29"}).errors), world.labels) == (
            ["BelowFloor"],
            {},
        )


class TestHoldOnViolations:
    @pytest.fixture
    def world(self):
        world = World(pod_security=PodSecurity(hold_on_violations=True))
        assert world.apply("x", BASELINE).needs_clean_pods
        world.violations = ("pod web runs as root",)
        return world

    def test_a_stricter_level_waits_and_other_keys_do_not(self, world):
        (pending,) = world.apply("x", RESTRICTED | A).pending
        assert (pending.reason, "pod web" in pending.message, world.labels) == (
            "PodsViolate",
            True,
            BASELINE | A,
        )

    def test_the_old_level_stays_while_a_renamed_bundle_waits(self, world):
        world.declare("y", RESTRICTED)
        world.remove("x")
        assert world.labels == BASELINE

    @pytest.mark.parametrize("labels", [BASELINE, PRIVILEGED], ids=["a repair", "a looser level"])
    def test_what_does_not_wait(self, world, labels):
        world.edit("admin", ENFORCE, None)
        assert (world.apply("x", labels).pending, world.labels) == ([], labels)


class TestALevelThatMayHaveLeaked:
    @pytest.fixture
    def world(self):
        world = World()
        world.repos["repo"] = {"may_leak": True}
        assert world.apply("x", RESTRICTED).warnings == []
        return world

    @pytest.mark.parametrize("fleet_first", [False, True])
    def test_is_applied_and_warned_of_until_it_is_strict_again(self, world, fleet_first):
        if fleet_first:
            world.edit(FLEET, ENFORCE, "privileged")
        for labels in (PRIVILEGED, PRIVILEGED, BASELINE):
            (warning,) = world.apply("x", labels).warnings
            assert (warning.reason, world.labels) == ("UncheckedWeakening", labels)
            assert f"from restricted to {labels[ENFORCE]}" in warning.message
        assert world.apply("x", RESTRICTED).warnings == []

    def test_a_floor_ends_the_warning(self, world):
        assert world.apply("x", BASELINE).warnings
        world.settings["pod_security"] = PodSecurity(floor="baseline")
        assert world.sync().warnings == []

    def test_git_leaks_nothing(self, world):
        world.repos["repo"] = {}
        assert world.apply("x", PRIVILEGED).warnings == []


class TestAConflictWhileACommitArrives:
    @pytest.fixture
    def world(self):
        world = World()
        for name in "xyz":
            world.apply(name, A)
        kinds = PruneKind.ANY | PruneKind.CONTESTED
        world.hold(Hold(cause="it comes in pieces", remedy="", kinds=kinds, repo="repo", delay=60))
        return world

    def test_is_no_error_if_the_rest_of_it_ends_it(self, world):
        for name in "xy":
            plan = world.apply(name, {"a": "2"})
            assert (plan.errors, set(reasons(plan.pending)), world.labels) == ([], {"Progressing"}, A)
        plan = world.apply("z", {"a": "2"})
        assert (plan.errors, plan.pending, world.labels) == ([], [], {"a": "2"})

    def test_is_one_once_it_has_lasted_and_spares_a_later_prune_none_of_its_delay(self, world):
        world.apply("x", {"a": "2"})
        for world.now in (61, 62):
            assert reasons(world.sync().errors) == ["Conflict"]
        assert (set(reasons(world.remove(*"xyz").pending)), world.labels) == ({"PruneHeld"}, A)

    def test_one_that_was_there_before_stays_an_error(self, world):
        holds = world.settings.pop("holds")
        world.apply("x", {"a": "2"})
        world.hold(*holds)
        assert reasons(world.sync().errors) == ["Conflict"]
