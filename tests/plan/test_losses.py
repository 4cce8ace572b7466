import pytest

from fleetns._model.managers import FLEET
from fleetns._plan.losses import losses
from fleetns._podsecurity.levels import ENFORCE
from tests.support.world import bundle, live_with

A, LEVEL, OTHER = {"a": "1"}, {ENFORCE: "restricted"}, {"other": "1"}
BUNDLES = [bundle("x", A)]


@pytest.mark.parametrize(
    ("before", "after", "is_a_loss"),
    [
        ({"admin": LEVEL | OTHER}, {FLEET: A, "admin": OTHER}, True),
        ({"admin": LEVEL | OTHER, FLEET: A}, {FLEET: A}, True),
        ({"admin": LEVEL | OTHER, FLEET: A}, {FLEET: A, "admin": OTHER}, False),
        ({"admin": OTHER}, {FLEET: A}, False),
        ({"fleetns/repo/x": LEVEL}, {FLEET: A}, False),
    ],
    ids=["Fleet wrote", "only its keys are left", "removed by hand", "unimportant", "ours"],
)
def test_a_loss_is_somebody_elses_important_key_gone_in_an_update_by_fleet(before, after, is_a_loss):
    found = [
        (each.bundle, "set by admin" in each.message)
        for each in losses(live_with(before), live_with(after), BUNDLES)
    ]
    assert found == [("x", True)] * is_a_loss


def test_a_new_namespace_or_one_with_no_bundle_has_lost_nothing():
    before = live_with({"admin": LEVEL})
    assert list(losses(before, live_with({FLEET: A}, "new"), BUNDLES)) == []
    assert list(losses(before, live_with({FLEET: A}), [])) == []
