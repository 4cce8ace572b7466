"""How a write is told."""

import pytest

from fleetns._model.declarations import Origin
from fleetns._model.keys import Field
from fleetns._model.managers import FLEET
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, WARN
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity
from tests.support.world import World

STRICT_DEFAULT = ClusterAdmission({ENFORCE: "restricted"})
RESTRICTED = {ENFORCE: "restricted"}


def changes(plan):
    return {change.key: change for step in plan.steps for change in step.changes}


@pytest.mark.parametrize(
    ("before", "after", "admission", "name", "effect", "note"),
    [
        ({}, {"a": "restricted"}, None, "a", None, ""),
        ({ENFORCE: "baseline"}, RESTRICTED, None, ENFORCE, "tightening", ""),
        (RESTRICTED, {ENFORCE: "baseline"}, None, ENFORCE, "weakening", ""),
        (
            RESTRICTED,
            {},
            None,
            ENFORCE,
            "weakening",
            "falls to the cluster's default, assumed to be privileged",
        ),
        (
            {ENFORCE: "baseline"},
            {},
            STRICT_DEFAULT,
            ENFORCE,
            "tightening",
            "falls to the cluster's default restricted",
        ),
        ({}, {ENFORCE: "baseline"}, STRICT_DEFAULT, ENFORCE, "weakening", ""),
        ({}, {ENFORCE: "privileged"}, None, ENFORCE, "weakening", "overrides any stricter default"),
        ({}, {ENFORCE: "privileged"}, ClusterAdmission(), ENFORCE, None, ""),
        (RESTRICTED, RESTRICTED | {ENFORCE_VERSION: "v1.30"}, None, ENFORCE_VERSION, "weakening", ""),
        ({}, RESTRICTED | {ENFORCE_VERSION: "v1.30"}, None, ENFORCE_VERSION, None, ""),
        (
            RESTRICTED | {WARN: "baseline"},
            RESTRICTED,
            None,
            WARN,
            "tightening",
            "follows enforce, restricted",
        ),
        (
            {},
            RESTRICTED,
            ClusterAdmission({}, frozenset({"ns"})),
            ENFORCE,
            None,
            "has no effect: the cluster exempts this namespace",
        ),
    ],
)
def test_effects(before, after, admission, name, effect, note):
    world = World(pod_security=PodSecurity(admission=admission))
    world.apply("x", before)
    change = changes(world.apply("x", after))[name]
    assert (change.old, change.new) == (before.get(name), after.get(name))
    assert (change.pod_security, change.note) == (effect, note)


def test_notes_say_where_a_key_comes_from_and_why_it_goes():
    world = World()
    for name in ("a", ENFORCE):
        world.edit("admin", name, "restricted")
    taken = changes(world.apply("x", {"a": "1", ENFORCE: "baseline"}))
    world.declare("y", {"a": "2", ENFORCE: "baseline"})
    moved, gone = changes(world.remove("x")), changes(world.remove("y"))
    world.edit(FLEET, "a", "2")
    assert [each.note for each in (*taken.values(), moved["a"], gone[ENFORCE], gone["a"])] == [
        "taken from admin",
        "taken from admin, to be given back when dropped",
        "taken from bundle x",
        "given back as it was before",
        "the bundle is gone from this namespace",
    ]
    assert changes(world.sync())["a"].note == "fleetagent wrote it back"


def test_adopting_and_releasing_are_notes_and_no_changes():
    world = World()
    world.edit("admin", "a", "1")
    steps = [*world.apply("x", {"a": "1"}, keep_resources=True).steps, *world.remove("x").steps]
    assert [(each.changes, each.handover.reason) for each in steps] == [((), "Adopted"), ((), "Released")]


def test_a_change_has_the_origin_of_its_own_field_and_a_prune_has_none():
    world = World()
    world.apply("x", {"old": "1"})
    origins = tuple(
        Origin(field=field, key="a", file="x/fleet.yaml", line=n) for n, field in enumerate(Field)
    )
    (step,) = world.apply("x", {"a": "1"}, annotations={"a": "1"}, origins=origins).steps
    assert [change.origin for change in step.changes] == [origins[0], None, origins[1]]
