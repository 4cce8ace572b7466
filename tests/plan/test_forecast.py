from fleetns._model.pins import Pin
from fleetns._plan.forecast import forecast
from fleetns._podsecurity.levels import ENFORCE
from fleetns._podsecurity.policy import PodSecurity
from tests.support.trees import read
from tests.support.world import reasons

WEB = f"namespace: web\nserviceAccount: team\nnamespaceLabels: {{{ENFORCE}: restricted}}\n"
LOOSER = WEB.replace("restricted", "privileged")


def between(old, new, pins=(), **policy):
    readings = (read({f"{path}/fleet.yaml": text for path, text in each.items()}) for each in (old, new))
    return forecast([tuple(readings)], pins, PodSecurity(**policy))


def test_a_change_has_its_effect_account_and_line():
    (change,) = between({"a": WEB}, {"a": LOOSER}).changes
    assert (change.old, change.pod_security, change.service_account) == ("restricted", "weakening", "team")
    assert (change.origin.file, change.origin.line) == ("a/fleet.yaml", 3)


def test_a_rename_changes_nothing_and_a_move_changes_both_namespaces():
    assert between({"a": WEB}, {"b": WEB}).changes == ()
    changes = between({"a": WEB}, {"a": WEB.replace("web", "api")}).changes
    assert [(each.namespace, each.action) for each in changes] == [("api", "add"), ("web", "prune")]


def test_the_floor_and_pins_apply():
    assert reasons(between({"a": WEB}, {"a": LOOSER}, floor="baseline").errors) == ["BelowFloor"]
    pins = (Pin(("web",), {ENFORCE: "restricted"}),)
    assert reasons(between({"a": WEB}, {"a": LOOSER}, pins).errors) == ["Pinned"]


def test_a_bundle_that_was_paused_counts_as_applied():
    assert between({"a": f"{WEB}paused: true"}, {"a": WEB}).changes == ()


def test_a_broken_file_is_no_prune():
    result = between({"a": WEB}, {"a": "{"})
    assert (result.changes, reasons(result.warnings), len(result.errors)) == ((), ["PruneHeld"], 1)


def test_caveats():
    assert reasons(between({"a": WEB}, {}).warnings) == ["Empty"]
    assert reasons(between({"a": "{"}, {"a": WEB}).warnings) == ["BaseBroken"]
