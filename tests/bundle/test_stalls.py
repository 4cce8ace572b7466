"""The Fleet agent reports no conflict of Helm's. All that shows one is a version that stays unapplied."""

import pytest

from fleetns._bundle.deployments import read_deployments
from fleetns._bundle.rollouts import awaited_version
from fleetns._model.keys import Field, Key
from fleetns._model.readings import ManifestKey
from fleetns._podsecurity.levels import ENFORCE
from tests.support.trees import fleet_object


def deployment(name="shop", namespace="web", labels=None, *, applied="old", deployed="True", **spec):
    options = {"defaultNamespace": namespace, "namespaceLabels": labels or {}}
    conditions = [{"type": "Deployed", "status": deployed}] if deployed else None
    return fleet_object(
        "BundleDeployment",
        name,
        spec={"deploymentID": "new", "options": options, **spec},
        status={"appliedDeploymentID": applied, "conditions": conditions},
    )


@pytest.mark.parametrize(
    ("given", "awaited"),
    [
        ({}, "new"),
        ({"applied": None}, "new"),
        ({"applied": "new"}, ""),
        ({"deployed": "False"}, ""),
        ({"deployed": None}, ""),
        ({"paused": True}, ""),
    ],
)
def test_a_version_is_awaited_only_while_fleet_gives_no_reason(given, awaited):
    assert awaited_version(deployment(**given)) == awaited


def test_each_key_of_a_stalled_bundles_namespace_is_suspected_but_for_levels():
    deployments = [
        deployment("shop", labels={"own": "1", ENFORCE: "baseline"}),
        deployment("sharer", labels={"shared": "1"}),
        deployment("elsewhere", "db", {"other": "1"}),
    ]
    reading = read_deployments(deployments, reserved_accounts=frozenset(), stalled={"shop"})
    suspected = tuple(ManifestKey(Key(Field.LABEL, name), None, "shop") for name in ("shared", "own"))
    assert reading.manifests == {"web": suspected}
    [note] = reading.notes
    assert (note.bundle, note.reason, "gives no reason" in note.message) == ("shop", "FleetNotDeployed", True)
