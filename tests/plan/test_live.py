import pytest

from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET, PINS, RESTORED
from fleetns._plan.live import LiveNamespace
from tests.support.world import label


def parsed(manager, operation, *, labels=None, **entry):
    owned = {"f:metadata": {"f:labels": {"f:a": {}, "f:gone": {}, "f:kubernetes.io/metadata.name": {}}}}
    metadata = {
        "name": "ns",
        "uid": "u",
        "resourceVersion": "1",
        "labels": {"a": "1", "kubernetes.io/metadata.name": "ns", **(labels or {})},
        "annotations": {"a": "2"},
        "managedFields": [{"manager": manager, "operation": operation, "fieldsV1": owned, **entry}],
    }
    return LiveNamespace.parse({"metadata": metadata})


def test_labels_and_annotations_are_kept_apart_and_the_name_is_nobodys():
    live = parsed("fleetns/repo/x", "Apply")
    assert live.values == {label("a"): "1", Key(Field.ANNOTATION, "a"): "2"}
    assert live.holdings == {"fleetns/repo/x": {label("a")}}


@pytest.mark.parametrize("manager", ["fleetns/repo/x", PINS, RESTORED])
@pytest.mark.parametrize(("operation", "more"), [("Update", {}), ("Apply", {"subresource": "status"})])
def test_an_update_under_one_of_our_names_is_somebody_elses(manager, operation, more):
    assert parsed(manager, operation, **more).holders(label("a")) == {f"an update as {manager}"}


@pytest.mark.parametrize(
    ("manager", "operation", "managed_by", "is_helms"),
    [
        (FLEET, "Update", "x", False),
        (FLEET, "Update", "Helm", True),
        (FLEET, "Apply", "x", True),
        ("admin", "Apply", "Helm", False),
    ],
)
def test_what_is_helms(manager, operation, managed_by, is_helms):
    live = parsed(manager, operation, labels={"app.kubernetes.io/managed-by": managed_by})
    assert live.is_helms(label("a")) is is_helms
