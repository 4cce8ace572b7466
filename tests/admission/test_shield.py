"""What the policy and the webhook do alike."""

from contextlib import closing

import pytest

from fleetns._admission.shield import shield
from fleetns._model import managers
from fleetns._podsecurity.levels import ENFORCE
from tests.support.cluster import Cluster
from tests.support.fleet_agent import FleetAgent, install_shield
from tests.support.policies import installed
from tests.support.scene import Scene
from tests.support.shield_webhook import shielding_sidecar

PROJECT = "field.cattle.io/projectId"
OURS = managers.bundle_manager("repo", "bundle")


@pytest.fixture(scope="module", params=["policy", "webhook"])
def cluster(request, plane, tmp_path_factory):
    cluster = Cluster(plane)
    with closing(Scene(cluster, tmp_path_factory.mktemp("shield"))) as scene:
        webhook = shielding_sidecar(scene, scene.repo.path)
        with install_shield(cluster) if request.param == "policy" else webhook:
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


MERGE, APPLY = "application/merge-patch+json", "application/apply-patch+yaml"
STRATEGIC, REPLACE = "application/strategic-merge-patch+json", "application/json"
HELM, ADMIN = managers.FLEET, "kubectl-label"
AS_IT_WAS = {ENFORCE: ("restricted", {ADMIN}), PROJECT: ("p-1", {ADMIN}), "team": ("a", {OURS})}


def write(cluster, user, name, content_type, manager, labels, annotations=None):
    maps = {"labels": labels, "annotations": annotations}
    metadata = {"name": name, **{field: keys for field, keys in maps.items() if keys is not None}}
    answer = cluster.plane.request(
        "PUT" if content_type == REPLACE else "PATCH",
        f"/api/v1/namespaces/{name}",
        {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
        content_type=content_type,
        user=user,
        params={"fieldManager": manager, **({"force": "true"} if content_type == APPLY else {})},
    )
    assert answer.status == 200, answer.body


def keys_of(cluster, name):
    values = cluster.labels(name) | cluster.annotations(name)
    return {key: (value, cluster.owners(name, key)) for key, value in values.items()}


# Each case's writes, and how the keys then differ: a value and its owners, or None for one that has gone.
WRITES = {
    "Helm adds and changes keys": (
        [(STRATEGIC, HELM, {"team": "b", "chart": "1"})],
        {"team": ("b", {HELM}), "chart": ("1", {HELM})},
    ),
    "Helm 3 removes its own key": (
        [(STRATEGIC, HELM, {"chart": "1"}), (STRATEGIC, HELM, {"chart": None})],
        {},
    ),
    "Helm 4 removes its own key": (
        [(APPLY, HELM, {"chart": "1", "name": "x"}), (APPLY, HELM, {"name": "x"})],
        {"name": ("x", {HELM})},
    ),
    "Helm 3 removes the keys of others": ([(STRATEGIC, HELM, {"team": None}, {PROJECT: None})], {}),
    "a forced upgrade keeps the keys of others": (
        [(REPLACE, HELM, {"chart": "1"}, {"a/b": "~"})],
        {"chart": ("1", {HELM}), "a/b": ("~", {HELM})},
    ),
    "a forced upgrade drops Helm's own": (
        [(APPLY, HELM, {"old": "1"}, {"older": "1"}), (REPLACE, HELM, {"chart": "1"})],
        {"chart": ("1", {HELM})},
    ),
    "a forced upgrade takes one key of an owner, and spares the other": (
        [(REPLACE, HELM, {ENFORCE: "baseline"})],
        {ENFORCE: ("baseline", {HELM})},
    ),
    "a key that Helm only shares stays": (
        [(APPLY, HELM, {"team": "a"}), (REPLACE, HELM, {})],
        {"team": ("a", {OURS, HELM})},
    ),
    "Helm under another name": ([(REPLACE, "helm", {"chart": "1"})], {"chart": ("1", {"helm"})}),
    "the agent's apply": ([(APPLY, "fleet-agent-namespace-metadata", {"team": "b", "new": "1"})], {}),
    "fleetns applies": ([(APPLY, OURS, {"tier": "b"})], {"team": None, "tier": ("b", {OURS})}),
    **{
        f"{manager} removes a key of another": ([(MERGE, manager, {ENFORCE: None})], {ENFORCE: None})
        for manager in (OURS, managers.PINS, managers.RESTORED, "fleetns", "kubectl-edit")
    },
}


@pytest.mark.parametrize(("writes", "differences"), WRITES.values(), ids=WRITES)
def test_writes_that_name_a_manager(cluster, fleet, writes, differences):
    name = administered(cluster)
    for each in writes:
        write(cluster, fleet.user, name, *each)
    assert keys_of(cluster, name) == {key: kept for key, kept in (AS_IT_WAS | differences).items() if kept}


def test_a_key_with_no_owner_survives_a_forced_upgrade(cluster, fleet):
    name = administered(cluster)
    namespace = read(cluster, name)
    entries = namespace["metadata"]["managedFields"]
    namespace["metadata"]["managedFields"] = [entry for entry in entries if entry["manager"] == OURS]
    cluster.plane.request("PUT", f"/api/v1/namespaces/{name}", namespace)
    write(cluster, fleet.user, name, REPLACE, HELM, {"chart": "1"})
    assert keys_of(cluster, name)[PROJECT] == ("p-1", set())


@pytest.mark.parametrize("content_type", [REPLACE, APPLY, STRATEGIC])
def test_a_commit_that_changes_nothing_writes_nothing(cluster, fleet, content_type):
    name = administered(cluster)

    def deploy():
        write(cluster, fleet.user, name, content_type, HELM, {"chart": "1"}, {"note": "x"})
        assert fleet.sync(name, {"team": "a"}).status == 200
        return read(cluster, name)

    assert deploy() == deploy()


def test_where_fleetns_holds_nothing_a_forced_upgrade_deletes_as_ever(cluster, fleet):
    name = administered(cluster, "someone")
    write(cluster, fleet.user, name, REPLACE, HELM, {"chart": "1"})
    assert keys_of(cluster, name) == {"chart": ("1", {HELM})}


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


def test_the_server_stores_the_spec_as_given(plane):
    manifests = shield("nobody", api_version="v1beta1")
    with installed(Cluster(plane), manifests) as stored:
        assert [each["spec"] for each in stored] == [each["spec"] for each in manifests]
