import pytest

from fleetns._admission.shield import shield
from fleetns._model import managers
from fleetns._podsecurity.levels import ENFORCE
from tests.support.cluster import Cluster
from tests.support.fleet_agent import FleetAgent, install_shield
from tests.support.policies import installed

PROJECT = "field.cattle.io/projectId"
OURS = managers.bundle_manager("repo", "bundle")


@pytest.fixture(scope="module")
def cluster(plane):
    cluster = Cluster(plane)
    with install_shield(cluster):
        yield cluster


@pytest.fixture(scope="module")
def fleet(cluster):
    return FleetAgent(cluster, filters_pod_security=False)


def administered(cluster, manager=OURS):
    """A namespace with an administrator's keys, and one label of `manager`."""
    name = cluster.namespace(labels={ENFORCE: "restricted"}, annotations={PROJECT: "p-1"})
    hold(cluster, name, {"team": "a"}, manager)
    return name


def hold(cluster, name, labels, manager=OURS):
    metadata = {"name": name, "labels": labels}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, manager=manager)


def read(cluster, name):
    return cluster.get(f"/api/v1/namespaces/{name}")


@pytest.mark.parametrize("manager", [OURS, managers.PINS, managers.RESTORED])
@pytest.mark.parametrize("filters", [False, True])
def test_fleets_update_succeeds_and_writes_nothing(cluster, manager, filters):
    name = administered(cluster, manager)
    before = read(cluster, name)
    fleet = FleetAgent(cluster, filters_pod_security=filters)
    assert fleet.sync(name, {"team": "b", "bad": "not a value"}, {"note": "x"}).status == 200
    assert read(cluster, name) == before


def test_a_namespace_with_no_annotations_gains_none(cluster, fleet):
    name = cluster.namespace()
    hold(cluster, name, {"team": "a"})
    before = read(cluster, name)
    assert fleet.sync(name, annotations={"note": "x"}).status == 200
    assert read(cluster, name) == before


@pytest.mark.parametrize("manager", ["someone", managers.RELEASED, "fleetns", "fleetnsx/a/b"])
def test_where_fleetns_holds_nothing_fleet_deletes_as_ever(cluster, fleet, manager):
    name = administered(cluster, manager)
    fleet.sync(name, {"team": "b"}, {"note": "x"})
    assert (cluster.labels(name), cluster.annotations(name)) == ({"team": "b"}, {"note": "x"})
    assert cluster.owners(name, "team") == {managers.FLEET}


def test_a_filtering_fleet_spares_only_pod_security_labels(cluster):
    name = administered(cluster, "someone")
    FleetAgent(cluster, filters_pod_security=True).sync(name, {ENFORCE: "privileged"})
    assert (cluster.labels(name), cluster.annotations(name)) == ({ENFORCE: "restricted"}, {PROJECT: "p-1"})


def test_the_shield_lifts_with_our_last_key(cluster, fleet):
    name = administered(cluster)
    # An apply of `labels: {}` would own the empty map, and so keep its entry.
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, manager=OURS)
    fleet.sync(name, {"team": "b"})
    assert cluster.labels(name) == {"team": "b"}


def test_another_namespaces_agent_is_unaffected(cluster):
    name = administered(cluster)
    FleetAgent(Cluster(cluster.plane), filters_pod_security=False).sync(name, {"team": "b"})
    assert cluster.labels(name) == {"team": "b"}


def test_an_administrators_update_is_unaffected(cluster):
    name = administered(cluster)
    namespace = read(cluster, name)
    namespace["metadata"]["labels"] = {"team": "b"}
    cluster.plane.request("PUT", f"/api/v1/namespaces/{name}", namespace)
    assert cluster.labels(name) == {"team": "b"}


@pytest.mark.parametrize(
    ("method", "content_type", "params"),
    [
        ("PUT", "application/json", {"fieldManager": managers.FLEET}),
        ("PATCH", "application/strategic-merge-patch+json", {"fieldManager": managers.FLEET}),
        ("PATCH", "application/merge-patch+json", {"fieldManager": OURS}),
        ("PATCH", "application/apply-patch+yaml", {"fieldManager": OURS, "force": "true"}),
    ],
)
def test_writes_that_name_a_manager_are_unaffected(cluster, fleet, method, content_type, params):
    name = administered(cluster)
    body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": "b"}}}
    path = f"/api/v1/namespaces/{name}"
    cluster.plane.request(method, path, body, content_type=content_type, user=fleet.user, params=params)
    assert cluster.labels(name)["team"] == "b"


@pytest.mark.parametrize(
    "fault",
    [
        "[JSONPatch{op: 'replace', path: '/no/such', value: 1}]",
        "[JSONPatch{op: oldObject.metadata.labels.absent, path: ''}]",
    ],
)
def test_a_fault_in_the_policy_blocks_no_write(plane, fault):
    cluster = Cluster(plane)
    manifests = shield(cluster.agent_namespace, api_version="v1beta1")
    manifests[0]["spec"]["mutations"][0]["jsonPatch"]["expression"] = fault
    name = administered(cluster)
    with installed(cluster, manifests):
        assert FleetAgent(cluster, filters_pod_security=False).sync(name, {"team": "b"}).status == 200
    assert cluster.labels(name) == {"team": "b"}


def test_the_server_stores_the_spec_as_given(cluster):
    manifests = shield(cluster.agent_namespace, api_version="v1beta1")
    assert [stored["spec"] for stored in cluster.apply(*manifests)] == [m["spec"] for m in manifests]
