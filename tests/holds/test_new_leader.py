"""A replica that takes over writes nothing from what it remembers."""

import threading
from contextlib import contextmanager

import pytest

from tests.holds.helpers import RESTRICTED, outlast, version, wait_for_labels, written
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.proxy import Refusal, serve_proxy
from tests.support.scene import ENFORCE, settings

PRIVILEGED = {ENFORCE: "privileged"}

outages = pytest.mark.parametrize("outage", ["refuses", "hangs"])


@contextmanager
def cut_off(proxy, outage, spared=frozenset()):
    """Only the watches in `spared` go on working."""
    over = threading.Event()

    def meddle(_):
        if outage == "hangs":
            over.wait()
        return None if over.is_set() else Refusal(503)

    proxy.meddle = meddle
    for watch in proxy.watches - spared:
        watch.muted = True
        if outage == "refuses":
            watch.ends_cleanly = True
            watch.upstream.shutdown()
    try:
        yield
    finally:
        over.set()
        proxy.end_watches(cleanly=True)


def hand_over_and_expect_no_write(cluster, leader, standby):
    mark = cluster.mark()
    assert leader.terminate() == 0
    eventually(lambda: standby.metric("fleetns_leader") == 1)
    # At the start of its term, a leader gives slow repos 3 s before it goes on without them.
    outlast(3)
    assert written(cluster, mark) == []


@outages
def test_from_agent(cluster, deployments, proxy, start, outage):
    tightened, added = cluster.namespace(), cluster.namespace()
    deployments.put("tightened", tightened, PRIVILEGED)
    leader = start("--from-agent", delay=0)
    wait_for_labels(cluster, tightened, PRIVILEGED)
    leaders = eventually(lambda: set(proxy.watches))
    standby = start("--from-agent", delay=0)
    eventually(lambda: proxy.watches - leaders)

    with cut_off(proxy, outage, spared=leaders):
        deployments.put("tightened", tightened, RESTRICTED)
        deployments.put("added", added, RESTRICTED)
        eventually(lambda: cluster.labels(tightened) == cluster.labels(added) == RESTRICTED)
        hand_over_and_expect_no_write(cluster, leader, standby)
    deployments.put("added", added, {"caught": "up", **RESTRICTED})
    wait_for_labels(cluster, added, {"caught": "up", **RESTRICTED})
    assert cluster.labels(tightened) == RESTRICTED


@outages
def test_from_fleet(scene, cluster, upstream, proxy, start, outage):
    tightened, added, repo = cluster.namespace(), cluster.namespace(), scene.repo
    repo.bundle("loose", tightened, PRIVILEGED)
    repo.bundle("strict", tightened, RESTRICTED)
    repo.bundle("added", added, RESTRICTED)
    repo.bundle("later", added, {"caught": "up"})
    repo.commit()
    *flags, kubeconfig = upstream.flags()
    with serve_http(repo) as server:

        def put(name, *paths):
            upstream.put("GitRepo", name, spec={"repo": server.url, "paths": paths})

        put(tightened, "loose")
        leader = start(*flags, kubeconfig, delay=0)
        wait_for_labels(cluster, tightened, PRIVILEGED)
        standby = start(*flags, proxy.kubeconfig(kubeconfig, scene.directory / "proxied"), delay=0)
        eventually(lambda: any(each.is_watch and "gitrepos" in each.path for each in proxy.exchanges))

        with cut_off(proxy, outage):
            put(tightened, "strict")
            put(added, "added")
            eventually(lambda: cluster.labels(tightened) == cluster.labels(added) == RESTRICTED)
            eventually(lambda: scene.status(f"{tightened}-loose") is None)
            hand_over_and_expect_no_write(cluster, leader, standby)
        put(added, "added", "later")
        wait_for_labels(cluster, added, {"caught": "up", **RESTRICTED})
    assert cluster.labels(tightened) == RESTRICTED


def test_pins_are_restored_though_the_management_cluster_cannot_be_read(scene, cluster, upstream, proxy):
    ns = cluster.namespace()
    *flags, kubeconfig = upstream.flags()
    flags += (
        proxy.kubeconfig(kubeconfig, scene.directory / "proxied"),
        *scene.configure(settings(pins=[{"namespaces": [ns], "labels": RESTRICTED}])),
    )
    leader = scene.sidecar(*flags)
    wait_for_labels(cluster, ns, RESTRICTED)
    standby = scene.sidecar(*flags)
    with cut_off(proxy, "refuses"):
        leader.terminate()
        eventually(lambda: standby.metric("fleetns_leader") == 1)
        cluster.edit(ns, {ENFORCE: None})
        wait_for_labels(cluster, ns, RESTRICTED)
        eventually(lambda: "mended). Check that the management cluster is up" in standby.log)


def test_a_pass_from_an_earlier_term_does_not_go_on_in_a_later_one(scene, cluster):
    ns, repo, stalled, released = cluster.namespace(), scene.repo, threading.Event(), threading.Event()
    repo.bundle("app", ns, PRIVILEGED)
    repo.commit()
    flags = scene.configure(repo.git_repo(disablePolling=True))

    def give_lease(holder):
        path = f"/apis/coordination.k8s.io/v1/namespaces/{cluster.agent_namespace}/leases/fleetns"
        patch = {"spec": {"holderIdentity": holder}}
        cluster.plane.request("PATCH", path, patch, content_type="application/merge-patch+json")

    def stall_the_first_write(exchange):
        if exchange.writes_namespace and not stalled.is_set():
            stalled.set()
            released.wait(14)

    with serve_proxy(cluster.plane) as proxy:
        proxy.meddle = stall_the_first_write
        kubeconfig = proxy.kubeconfig(cluster.plane.kubeconfig, scene.directory / "proxied")
        sidecar = scene.sidecar(*flags, kubeconfig=kubeconfig)
        assert stalled.wait(20)
        give_lease("another")
        eventually(lambda: sidecar.metric("fleetns_leader") == 0)
        repo.bundle("app", ns, RESTRICTED)
        repo.commit()
        scene.command("sync", *flags)
        since = version(cluster, ns)
        give_lease("")
        eventually(lambda: sidecar.metric("fleetns_leader") == 1)
        released.set()
        eventually(lambda: sidecar.metric('fleetns_reconciles_total{result="success"}'))
    assert cluster.label_history(ns, since) == []
