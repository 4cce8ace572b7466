"""`sync` sets the keys of the repos that have answered, and leaves the rest of its work until all have."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import fleetns
from fleetns._cli.output.text import Printer
from fleetns._sources import gitrepos
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.proxy import Refusal, serve_proxy
from tests.support.scene import ENFORCE, changes_in, fleet_object, install_crds, settings


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(gitrepos, "_SLOW_SECONDS", 0.2)


@pytest.fixture
def slow(scene):
    """A second repo, which has a `host` of its own."""
    repo = scene.new_repo()
    with serve_http(repo) as repo.host:
        yield repo


def configure(scene, slow, *more):
    for repo in (scene.repo, slow):
        repo.commit()
    scene.configure(slow.git_repo(repo=slow.host.url), scene.repo.git_repo(), *more)


@contextmanager
def while_it_hangs(scene, host, call=fleetns.sync, **options):
    """Gives the future of the call, which ends after the block."""
    with ThreadPoolExecutor(1) as pool:
        host.hang = True
        try:
            yield pool.submit(call, config=[scene.config], **scene.options(), **options)
        finally:
            host.hang = False


def test_the_others_are_applied_meanwhile_and_the_result_has_it_all(scene, cluster, slow):
    install_crds(cluster)
    first, second = cluster.namespace("a"), cluster.namespace("b")
    scene.repo.bundle("app", first, {"a": "1"})
    slow.bundle("app", second, {"b": "1"})
    configure(scene, slow)
    mark = cluster.mark()
    with while_it_hangs(scene, slow.host) as sync:
        eventually(lambda: cluster.labels(first) == {"a": "1"})
        assert not sync.done()
    result = sync.result()
    assert changes_in(result) == [("a", None, "1"), ("b", None, "1")]
    assert not (result.errors or result.pending) and len(cluster.writes(mark)) == 2
    assert [scene.ready(f"{repo.name}-app")["status"] for repo in (scene.repo, slow)] == ["True", "True"]
    assert len(scene.events()) == 2


def test_many_that_hang_on_the_same_host_do_not_keep_it_from_being_fetched(scene, cluster):
    ns, released = cluster.namespace(), threading.Event()
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.repo.commit()
    with serve_http(scene.repo) as host, ThreadPoolExecutor(1) as pool:
        host.intercept = lambda request: "hung" in request.path and released.wait() and None
        hung = [fleet_object("GitRepo", f"a{n}", spec={"repo": f"{host.origin}/hung{n}"}) for n in range(12)]
        scene.configure(*hung, scene.repo.git_repo(repo=host.url))
        sync = pool.submit(fleetns.sync, config=[scene.config], **scene.options())
        try:
            eventually(lambda: cluster.labels(ns) == {"a": "1"})
        finally:
            released.set()
        assert {error.repo for error in sync.result().errors} == {f"a{n}" for n in range(12)}


def test_no_key_goes_until_every_repo_has_answered(scene, cluster, slow):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "dropped": "1"})
    slow.bundle("app", ns)
    configure(scene, slow)
    fleetns.sync(config=[scene.config], **scene.options())

    scene.repo.bundle("app", ns, {"new": "1"})
    slow.bundle("app", ns, {ENFORCE: "restricted"})
    configure(scene, slow)
    with while_it_hangs(scene, slow.host) as sync:
        eventually(lambda: "new" in cluster.labels(ns))
        assert cluster.labels(ns) == {ENFORCE: "restricted", "dropped": "1", "new": "1"}
    assert changes_in(sync.result()) == [("new", None, "1"), ("dropped", "1", None)]
    assert not sync.result().pending and cluster.owners(ns, ENFORCE) == {slow.manager("app")}


def test_no_pin_goes_and_no_namespace_is_created_until_then(scene, cluster, slow):
    pinned, missing, last = cluster.namespace("a"), cluster.unique("b"), cluster.namespace("c")
    scene.repo.bundle("pinned", pinned)
    slow.bundle("pinned", pinned)
    configure(scene, slow, settings(pins=[{"namespaces": [pinned], "labels": {ENFORCE: "restricted"}}]))
    fleetns.sync(config=[scene.config], **scene.options())

    for directory, ns in {"pinned": pinned, "missing": missing, "last": last}.items():
        scene.repo.bundle(directory, ns, {"a": "1"})
        slow.bundle(directory, ns, {ENFORCE: "restricted"})
    configure(scene, slow, settings(createNamespaces=True))
    mark, passes = cluster.mark(), []
    with while_it_hangs(scene, slow.host, progress=lambda *told: passes.append(told)) as sync:
        eventually(
            lambda: any(doing.startswith("Syncing") and done == total for doing, done, total in passes)
        )
        assert [event["objectRef"]["name"] for event in cluster.writes(mark)] == [last]
    assert sync.result().created == (missing,) and not sync.result().errors
    assert all(cluster.labels(ns) == {ENFORCE: "restricted", "a": "1"} for ns in (pinned, missing, last))


def test_diff_waits_for_its_whole_answer_and_says_so_once(scene, cluster, slow, capsys):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, {"a": "1"})
    slow.bundle("app", ns, {"b": "1"})
    configure(scene, slow)
    with Printer().progress() as tell, while_it_hangs(scene, slow.host, fleetns.diff, progress=tell) as diff:
        told = eventually(lambda: capsys.readouterr().err)
        assert told.startswith("Waiting for repos that are slow") and slow.name in told
        time.sleep(0.5)
    assert sorted(changes_in(diff.result())) == [("a", None, "1"), ("b", None, "1")]
    assert slow.name not in capsys.readouterr().err and cluster.labels(ns) == {}


def test_a_pin_goes_ahead_and_a_looser_level_waits_for_whoever_may_contest_it(scene, cluster, slow):
    contested, pinned = cluster.namespace("a"), cluster.namespace("b")
    scene.repo.bundle("app", contested, {ENFORCE: "privileged"})
    slow.bundle("app", contested, {ENFORCE: "restricted"})
    configure(scene, slow, settings(pins=[{"namespaces": [pinned], "labels": {"a": "1"}}]))
    with while_it_hangs(scene, slow.host) as sync:
        eventually(lambda: cluster.labels(pinned) == {"a": "1"})
    assert [error.reason for error in sync.result().errors] == ["Conflict", "Conflict"]
    assert cluster.labels(contested) == {}


@pytest.mark.parametrize("call", [fleetns.sync, fleetns.diff])
def test_what_becomes_of_the_namespaces_during_the_wait_is_seen(scene, cluster, slow, call):
    edited, late, told = cluster.namespace("a"), cluster.unique("b"), []
    scene.repo.bundle("edited", edited, {"a": "1"})
    scene.repo.bundle("late", late, {"b": "1"})
    slow.bundle("app", cluster.namespace())
    configure(scene, slow)
    fleetns.sync(config=[scene.config], **scene.options())
    with while_it_hangs(scene, slow.host, call, progress=lambda doing, *_: told.append(doing)) as run:
        eventually(lambda: any(doing.startswith("Waiting") for doing in told))
        time.sleep(0.5)
        cluster.edit(edited, {"a": "2"})
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": late}})
    assert changes_in(run.result()) == [("a", "2", "1"), ("b", None, "1")] and not run.result().pending


def test_a_repo_that_was_slow_or_failed_is_not_waited_for_twice(scene, cluster, slow):
    scene.repo.bundle("app", ns := cluster.namespace(), {"a": "1"})
    slow.bundle("app", cluster.namespace())
    with serve_http(slow) as down:
        down.down = True
        configure(scene, slow, fleet_object("GitRepo", "down", spec={"repo": down.url}))
        with while_it_hangs(scene, slow.host) as sync:
            eventually(lambda: cluster.labels(ns) and down.requests)
    assert [error.repo for error in sync.result().errors] == ["down"]
    assert [sum(each.method == "GET" for each in host.requests) for host in (slow.host, down)] == [1, 1]


def test_a_newer_commit_that_is_applied_during_the_wait_is_not_undone(scene, cluster, slow):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, {"a": "1"})
    slow.bundle("app", cluster.namespace())
    configure(scene, slow)
    with while_it_hangs(scene, slow.host) as sync:
        eventually(lambda: cluster.labels(ns))
        scene.repo.bundle("app", ns, {"a": "1", ENFORCE: "restricted"})
        scene.repo.commit()
        scene.sync()
    assert not sync.result().errors and cluster.labels(ns) == {"a": "1", ENFORCE: "restricted"}


def test_what_was_written_meanwhile_is_told_though_the_server_then_fails(scene, cluster, slow):
    ns, passes = cluster.namespace(), []
    scene.repo.bundle("app", ns, {"a": "1"})
    slow.bundle("app", ns, {"b": "1"})
    configure(scene, slow)
    with serve_proxy(cluster.plane) as proxy:
        scene.go_through(proxy)
        with while_it_hangs(scene, slow.host, progress=lambda doing, *_: passes.append(doing)) as sync:
            eventually(lambda: "Syncing namespaces" in passes)
            proxy.meddle = lambda _: Refusal(403)
    assert changes_in(sync.result()) == [("a", None, "1")]
    assert sync.result().errors and cluster.labels(ns) == {"a": "1"}
