"""Other people's annotations are not kept when they are large, and a plan still sees those that it needs."""

import pytest

from fleetns._kube.connect import connect
from fleetns._plan.live import LiveNamespace, digest_if_long
from fleetns._reconcile.cluster import ClusterState
from tests.support.cluster import eventually
from tests.support.proxy import Refusal

BULK = {f"example.com/bulk-{number}": "x" * 1000 for number in range(16)}
KEY = "example.com/bulk-3"


@pytest.fixture
def ns(cluster):
    return cluster.namespace(annotations=BULK)


def reads(cluster, ns, since):
    events = cluster.plane.audit()[since:]
    return sum(
        e["verb"] == "get" and e["user"]["username"] == "admin" and ns in e["requestURI"] for e in events
    )


def test_the_copy_has_our_annotations_and_not_the_bulk(scene, cluster, ns):
    scene.repo.bundle("app", ns, annotations={"ours": "y" * 5000})
    scene.sync()
    cluster.edit(ns, annotations={"field.cattle.io/projectId": "c:p"})
    kube = connect(cluster.plane.kubeconfig)
    state = ClusterState(kube, cluster.agent_namespace)
    state.load()
    kube.close()
    assert {key.name for key in state.namespace(ns).values} == {"ours", "field.cattle.io/projectId"}


def test_doctors_copy_has_every_key_and_tells_values_apart_without_keeping_them(cluster, ns):
    live = LiveNamespace.digested(cluster.get(f"/api/v1/namespaces/{ns}"))
    assert {key.name for key in live.values} == BULK.keys()
    assert set(live.values.values()) == {digest_if_long("x" * 1000)} != {digest_if_long("x" * 999)}
    assert max(map(len, live.values.values())) < 100


def test_a_key_in_the_bulk_is_seen_when_it_is_declared_and_when_it_is_dropped(scene, cluster, ns):
    scene.repo.bundle("app", ns, {"a": "1"}, {KEY: "ours", "example.com/bulk-4": "x" * 1000})
    expected = [("add", "a", None, "1"), ("update", KEY, "x" * 1000, "ours")]
    assert scene.diff(code=1).changes == scene.sync().changes == expected

    mark = cluster.mark()
    assert scene.sync().changes == []
    assert not reads(cluster, ns, mark)

    cluster.edit(ns, annotations={KEY: "theirs"})
    scene.repo.bundle("app", ns, {"a": "1"})
    dropped = scene.sync()
    assert dropped.changes == []
    assert sum("stays: kubectl-label holds it" in each["message"] for each in dropped.json["warnings"]) == 2
    assert cluster.annotations(ns) == BULK | {KEY: "theirs"}


def test_a_key_is_not_taken_for_gone_while_the_namespace_cannot_be_read(scene, cluster, ns, proxy, sync):
    scene.repo.bundle("app", ns, {"a": "1"}, {KEY: "ours"})
    sync()
    cluster.edit(ns, annotations={KEY: "theirs"})
    scene.repo.bundle("app", ns, {"a": "1"})
    recorded = scene.ledger()
    proxy.meddle = lambda exchange: Refusal(500) if exchange.path.endswith(ns) else None
    assert sync().errors
    assert scene.ledger() == recorded
    proxy.meddle = lambda _: None
    assert any("stays: kubectl-label holds it" in each.message for each in sync().warnings)


def test_the_sidecar_repairs_an_annotation_that_has_joined_the_bulk(scene, cluster, ns):
    scene.repo.bundle("app", ns, annotations={"ours": "1"})
    scene.repo.commit()
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo()))
    eventually(lambda: cluster.annotations(ns) == BULK | {"ours": "1"})
    cluster.edit(ns, annotations={"ours": "drifted"})
    eventually(lambda: '"old": "drifted"' in sidecar.log)
    assert cluster.annotations(ns) == BULK | {"ours": "1"}
