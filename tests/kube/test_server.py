"""The client, the watch and the lease on the real server, through a proxy that misbehaves."""

import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from fleetns._kube import client, lease, watch
from fleetns._kube.client import CONCURRENCY, ApiError
from fleetns._kube.connect import connect
from fleetns._kube.lease import Leadership, Lease
from fleetns._kube.watch import Mirror
from tests.support.cluster import eventually
from tests.support.proxy import Drop, Refusal
from tests.support.scene import fleetns

DEFAULT = "/api/v1/namespaces/default"


def script(proxy, *faults, when=lambda exchange: True):
    """One fault for each of the next requests."""
    remaining = iter(faults)
    proxy.meddle = lambda exchange: next(remaining, None) if when(exchange) else None


def gaps(exchanges):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(exchanges)]


class Shelf:
    """ConfigMaps in a namespace of their own, and a mirror of them."""

    def __init__(self, cluster, kube):
        self._cluster, self._namespace = cluster, cluster.namespace()
        self.path = f"/api/v1/namespaces/{self._namespace}/configmaps"
        self.mirror = Mirror(kube, self.path, lambda obj: obj["data"]["value"])
        self.changes = []

    def put(self, **values):
        for name, value in values.items():
            metadata = {"name": name, "namespace": self._namespace}
            self._cluster.apply(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": value}}
            )

    def remove(self, name):
        self._cluster.delete(f"{self.path}/{name}")

    def shows(self, **values):
        return eventually(lambda: self.mirror.snapshot() == values and not self.mirror.trouble, 60)


@pytest.fixture
def shelf(cluster, kube):
    return Shelf(cluster, kube)


@pytest.fixture
def follow(shelf, proxy):
    thread = threading.Thread(
        target=shelf.mirror.follow, args=[lambda *change: shelf.changes.append(change)], daemon=True
    )
    yield lambda: thread.start() or eventually(lambda: proxy.watches)
    shelf.mirror.close()
    thread.join(20)
    assert not thread.is_alive()


class TestRequests:
    @pytest.mark.parametrize(
        ("refusal", "wait"), [(Refusal(429, 2), 2), (Refusal(429), 1), (Refusal(503, 1), 1)]
    )
    def test_retry_after_is_honoured(self, kube, proxy, refusal, wait):
        script(proxy, refusal)
        assert kube.get(DEFAULT)["metadata"]["name"] == "default"
        assert len(proxy.exchanges) == 2 and gaps(proxy.exchanges)[0] >= wait

    @pytest.mark.parametrize(
        ("refusal", "attempts"), [(Refusal(429, 0), 5), (Refusal(429, 3600), 1), (Refusal(500), 1)]
    )
    def test_retries_are_bounded(self, kube, proxy, refusal, attempts):
        proxy.meddle = lambda _: refusal
        with pytest.raises(ApiError) as failure:
            kube.get(DEFAULT)
        assert (failure.value.status, len(proxy.exchanges)) == (refusal.status, attempts)

    def test_a_closed_connection_gets_one_more_try(self, kube, proxy):
        script(proxy, Drop.REQUEST, None, Drop.ANSWER, Drop.REQUEST)
        assert kube.get(DEFAULT)
        with pytest.raises(ApiError, match="cannot reach the API server"):
            kube.get(DEFAULT)

    def test_a_write_is_not_retried_by_a_leader_that_was_deposed_meanwhile(
        self, plane, proxy, shelf, tmp_path
    ):
        kubeconfig = proxy.kubeconfig(plane.kubeconfig, tmp_path / "fenced")
        kube = connect(kubeconfig, may_write=lambda: not proxy.exchanges)
        script(proxy, Refusal(429, 0))
        with pytest.raises(ApiError, match="no longer the leader"):
            kube.request("POST", shelf.path, {"metadata": {"name": "late"}})
        assert kube.get(f"{shelf.path}/late") is None

    def test_a_rotated_token_is_picked_up(self, plane, cluster, proxy, tmp_path):
        def issue(account):
            cluster.account(account)
            return proxy.kubeconfig(
                plane.kubeconfig_for(cluster.agent_namespace, account), tmp_path / "config"
            )

        config = json.loads(issue("old").read_text())
        config["users"][0]["user"]["token"] += "expired"
        (tmp_path / "config").write_text(json.dumps(config))
        kube = connect(tmp_path / "config")
        with pytest.raises(ApiError, match="does not accept our credentials"):
            kube.get("/api")
        issue("new")
        assert kube.get("/api") and kube.own_account == "new"
        assert [exchange.status for exchange in proxy.exchanges[-2:]] == [401, 200]

    def test_sync_keeps_a_bounded_number_of_writes_under_way(self, scene, cluster, plane, proxy, tmp_path):
        for number in range(2 * CONCURRENCY):
            scene.repo.bundle(f"app{number}", cluster.namespace(), {"a": "1"})
        released, held = threading.Event(), []
        proxy.meddle = lambda each: each.writes_namespace and (held.append(each) or released.wait()) and None
        where = scene.where(proxy.kubeconfig(plane.kubeconfig, tmp_path / "kubeconfig"))
        with ThreadPoolExecutor() as pool:
            sync = pool.submit(fleetns, "sync", scene.repo.path, *where, code=0)
            try:
                eventually(lambda: len(held) >= CONCURRENCY, 60)
                time.sleep(0.3)
                assert len(held) == CONCURRENCY
            finally:
                released.set()
        assert sync.result() and len(held) == 2 * CONCURRENCY


class TestLists:
    @pytest.fixture(autouse=True)
    def small_pages(self, monkeypatch):
        monkeypatch.setattr(client, "_PAGE_SIZE", 2)

    def test_pages_add_up_to_one_moment(self, shelf, proxy):
        shelf.put(a="1", b="1", c="1", d="1", e="1")
        proxy.answered = lambda _: shelf.put(e="2", f="2")
        shelf.mirror.load()
        assert shelf.mirror.snapshot() == dict.fromkeys("abcde", "1")
        assert ["continue" in exchange.query for exchange in proxy.exchanges] == [False, True, True]

    def test_one_that_fails_midway_changes_nothing(self, shelf, proxy):
        shelf.put(a="1", b="1", c="1")
        shelf.mirror.load()
        shelf.put(a="2")
        script(proxy, None, Refusal(500))
        with pytest.raises(ApiError):
            shelf.mirror.load()
        assert shelf.mirror.snapshot() == dict.fromkeys("abc", "1")


class TestWatch:
    def test_one_that_ends_resumes_without_a_list(self, shelf, follow, proxy):
        follow()
        proxy.mute_watches()
        shelf.put(a="1")
        proxy.end_watches(cleanly=True)
        shelf.shows(a="1")
        assert [exchange.is_watch for exchange in proxy.exchanges] == [False, True, True]

    def test_after_a_410_it_reports_what_it_missed_and_no_trouble(self, shelf, follow, proxy, caplog):
        shelf.put(same="1", changed="1", gone="1")
        follow()
        shelf.changes.clear()
        proxy.mute_watches()
        shelf.put(changed="2", new="1")
        shelf.remove("gone")
        proxy.meddle = lambda exchange: exchange.backdate() if len(proxy.exchanges) == 3 else None
        proxy.end_watches(cleanly=True)
        eventually(lambda: len(shelf.changes) == 3)
        assert sorted(shelf.changes) == [("changed", "1", "2"), ("gone", "1", None), ("new", None, "1")]
        assert proxy.exchanges[2].status == 410 and not caplog.records

    def test_a_silent_connection_is_replaced(self, shelf, follow, proxy, monkeypatch):
        monkeypatch.setattr(watch, "_WATCH_SECONDS", 2)
        monkeypatch.setattr(watch, "_GRACE_SECONDS", 0.5)
        follow()
        proxy.mute_watches()
        shelf.put(a="1")
        shelf.shows(a="1")
        assert sum(not exchange.is_watch for exchange in proxy.exchanges) == 2

    def test_a_new_list_can_be_asked_for_though_the_watch_is_silent(self, shelf, follow, proxy, caplog):
        follow()
        proxy.mute_watches()
        shelf.put(a="1")
        asked_at = time.monotonic()
        shelf.mirror.relist()
        eventually(lambda: shelf.mirror.is_listed(asked_at))
        assert (shelf.mirror.snapshot(), caplog.records) == ({"a": "1"}, [])

    @pytest.mark.parametrize("size", [100, 3000, 20_000])
    def test_a_new_list_can_be_asked_for_while_events_arrive_over_tls(self, plane, cluster, size):
        shelf = Shelf(cluster, connect(plane.kubeconfig))
        values = {f"n{number}": "x" * size for number in range(20)}

        def interrupt(*change):
            time.sleep(0.05)  # The next event is on its way.
            shelf.mirror.relist()

        def listed():
            if shelf.mirror.snapshot():
                shelf.mirror.close()
            else:
                shelf.put(**values)

        shelf.mirror.follow(interrupt, listed)
        assert shelf.mirror.snapshot() == values

    def test_it_outlasts_a_restart_and_backs_off_meanwhile(self, plane, shelf, follow, proxy):
        shelf.put(a="1")
        follow()
        plane.stop_apiserver()
        try:
            eventually(lambda: len(proxy.exchanges) >= 12)
            assert shelf.mirror.trouble and shelf.mirror.snapshot() == {"a": "1"}
        finally:
            plane.start_apiserver()
        # Five rounds of two tries, with at least 0.1, 0.2, 0.4 and 0.8 s between them.
        assert sum(gaps(proxy.exchanges[2:12])) >= 1.5
        shelf.put(b="1")
        shelf.shows(a="1", b="1")

    def test_a_late_404_does_not_hide_an_object_that_has_come_back(self, shelf, follow, proxy):
        follow()
        proxy.answered = lambda _: shelf.put(a="back") or shelf.shows(a="back")
        assert shelf.mirror.refresh("a") == "back"
        assert shelf.mirror.snapshot() == {"a": "back"}


class TestSuccession:
    """A replica that takes over has to be told so, or it would apply the old commit that it knows."""

    @pytest.fixture
    def standby(self, cluster, kube, proxy, monkeypatch):
        monkeypatch.setattr(lease, "_INTERVAL", 0.02)
        home, stop = cluster.agent_namespace, threading.Event()
        calls = []
        hooks = {name: partial(calls.append, name) for name in ("taking_over", "elected", "nudged")}
        standby = Lease(kube, home, "standby", Leadership(), **hooks)
        standby.calls = calls
        standby.give = lambda holder: cluster.apply(
            {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": "fleetns", "namespace": home},
                "spec": {"holderIdentity": holder, "leaseDurationSeconds": 600},
            }
        )
        standby.give("leader")
        with ThreadPoolExecutor() as pool, ExitStack() as stack:
            stack.callback(stop.set)
            pool.submit(standby.run, stop)
            eventually(lambda: len(proxy.exchanges) > 1)
            yield standby

    @pytest.mark.parametrize("fault", [None, Drop.ANSWER])
    def test_when_the_lease_is_freed(self, standby, proxy, fault):
        script(proxy, fault, when=lambda exchange: exchange.method == "PUT")
        standby.give("")
        eventually(lambda: "elected" in standby.calls)
        assert standby.calls == ["taking_over", "elected"]

    def test_when_the_lease_is_deleted(self, standby, cluster):
        cluster.delete(f"/apis/coordination.k8s.io/v1/namespaces/{cluster.agent_namespace}/leases/fleetns")
        eventually(lambda: "elected" in standby.calls)
        assert standby.calls == ["taking_over", "elected"]


def test_large_objects_are_listed_in_short_pages_and_small_ones_in_long(shelf, kube):
    large, small = {f"a{n:02}": "x" * 300_000 for n in range(20)}, {f"b{n:02}": "x" for n in range(40)}
    shelf.put(**large, **small)
    pages = [page["items"] for page in kube.pages(shelf.path)]
    assert {
        item["metadata"]["name"]: item["data"]["value"] for page in pages for item in page
    } == large | small
    assert max(len(json.dumps(page)) for page in pages) < 4 * 2**20
    assert len(pages[-1]) > 20


def test_the_pages_of_a_list_share_a_connection(plane, shelf, monkeypatch):
    kube = connect(plane.kubeconfig)
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)
    shelf.put(**dict.fromkeys("abcdef", "x" * 5000))
    assert len(list(kube.pages(shelf.path))) == 3
    assert kube._last_route[1].num_connections == 1
    kube.close()
