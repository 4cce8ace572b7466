import pytest

from fleetns._bundle.conflicts import helm_conflicts
from fleetns._bundle.deployments import read_deployments
from fleetns._model.keys import Field, Key
from fleetns._model.readings import ManifestKey
from tests.support.trees import fleet_object

ONE = 'Apply failed with 1 conflict: conflict with "fleetns/fleet-agent/web": .metadata.labels.example.com/k'
MANY = (
    'Apply failed with 3 conflicts: conflicts with "fleetns/fleet-agent/web":\n'
    "- .metadata.annotations.n.io/a\n- .metadata.labels.k\n"
    'conflicts with "kubectl" using v1:\n- .metadata.labels.theirs'
)


def error(text, name="web", kind="Namespace"):
    return f"conflict occurred while applying object /{name} /v1, Kind={kind}: {text}"


def failing(message, status="False", **spec):
    return fleet_object(
        "BundleDeployment",
        "shop",
        spec={"options": {"defaultNamespace": "web"}, **spec},
        status={"conditions": [{"type": "Deployed", "status": status, "message": message}]},
    )


@pytest.mark.parametrize(
    ("deployment", "keys"),
    [
        (failing(error(ONE)), ["label example.com/k"]),
        (failing(error(MANY)), ["label k", "annotation n.io/a"]),
        (failing(f"{error(MANY, 'db') * 9} && {error(ONE)} && {error(MANY, 'db')}"), ["label example.com/k"]),
        (failing(error(ONE, "kube-system")), []),
        (failing(error(ONE, "my-web")), []),
        (failing(error(ONE, kind="ConfigMap")), []),
        (failing(ONE), []),
        (failing(error(ONE), status="True"), []),
        (failing(error(ONE), paused=True), []),
        (failing(None), []),
    ],
)
def test_only_our_keys_on_the_bundles_own_namespace_count(deployment, keys):
    assert [str(key) for key in helm_conflicts(deployment)] == keys


def test_they_are_manifest_keys_with_no_value():
    deployment = failing(error(ONE))
    conflicts = {"shop": helm_conflicts(deployment)}
    reading = read_deployments([deployment], reserved_accounts=frozenset(), conflicts=conflicts)
    key = Key(Field.LABEL, "example.com/k")
    assert reading.manifests == {"web": (ManifestKey(key, None, "shop", "BundleDeployment shop"),)}
