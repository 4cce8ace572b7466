"""The sidecar fills in the NamespaceSummary. Its waits are shortened here."""

import subprocess
import time
from itertools import pairwise

import pytest

import fleetns
from fleetns._sidecar import summary as writer
from fleetns._status import summary as timing
from fleetns.testing import find_program
from tests.support.cluster import eventually
from tests.support.proxy import Refusal, serve_proxy
from tests.support.scene import ENFORCE, install_crds

SUMMARIES = "namespacesummaries"


@pytest.fixture(autouse=True)
def _quick(cluster, monkeypatch):
    install_crds(cluster)
    monkeypatch.setattr(writer, "_TICK", 0.05)
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0.2)


def create(cluster, name="fleetns"):
    metadata = {"name": name, "namespace": cluster.agent_namespace}
    cluster.apply({"apiVersion": "fleetns.io/v1alpha1", "kind": "NamespaceSummary", "metadata": metadata})


def status(scene, name="fleetns"):
    return scene.status(name, SUMMARIES).get("status", {})


def written(cluster, mark):
    return [(event["verb"], event["objectRef"]["name"]) for event in cluster.writes(mark, SUMMARIES)]


def ready(scene):
    return scene.ready("fleetns", SUMMARIES)


def test_a_failure_is_told_once_whoever_leads(scene, cluster):
    repo, ns, mark = scene.repo, cluster.namespace(), cluster.mark()
    repo.bundle("web", ns, {ENFORCE: "restricted"})
    repo.bundle("db", ns, {"a": "1"})
    repo.bundle("late", cluster.unique("absent"), {"a": "1"})
    repo.commit()
    create(cluster, "other")
    first, second = (fleetns.Agent(repo.url, name=repo.name, **scene.options()) for _ in range(2))

    def push(**options):
        repo.bundle("web", ns, {ENFORCE: "restricted"}, **options)
        repo.commit()
        first.trigger()
        second.trigger()

    with first:
        eventually(lambda: len(cluster.labels(ns)) == 2)
        with second:
            assert second.wait_until_ready(20)
            assert (scene.status("fleetns", SUMMARIES), written(cluster, mark)) == (None, [])

            create(cluster)
            filled = eventually(lambda: status(scene))
            assert [filled[each] for each in ("version", "source", "dryRun")] == [
                fleetns.__version__,
                "files",
                False,
            ]
            assert [filled[each] for each in ("bundles", "readyBundles", "failingBundles")] == [3, 2, 0]
            levels = [
                each["metadata"]["labels"].get(ENFORCE) for each in cluster.get("/api/v1/namespaces")["items"]
            ]
            assert sum(filled["namespaces"].values()) == len(levels)
            lax = [level for level in levels if level in (None, "privileged", "baseline")]
            # Other tests leave values that are no level, which the server takes for the strictest.
            assert filled["namespaces"]["restricted"] == len(levels) - len(lax)
            assert ready(scene)["status"] == "True"

            push(paused=True)
            eventually(lambda: status(scene)["readyBundles"] == 1)
            assert status(scene)["conditions"] == filled["conditions"]

            push(serviceAccount="absent")
            eventually(lambda: f"{repo.name}-web (AccountMissing)" in ready(scene)["message"])
            get = ["--kubeconfig", cluster.plane.kubeconfig, "get", SUMMARIES, "-n", cluster.agent_namespace]
            table = subprocess.check_output([find_program("kubectl"), *get, "fleetns"], text=True)
            assert " ".join(table.splitlines()[1].split()[:7]) == "fleetns False BundlesFailing 3 1 1 false"

            first.stop()
            cluster.edit(ns, {"a": None})
            eventually(lambda: "a" in cluster.labels(ns))
            time.sleep(3 * timing.SETTLE_SECONDS)
            assert written(cluster, mark) == [("patch", "fleetns")] * 3

            cluster.account("absent", [ns])
            eventually(lambda: ready(scene)["status"] == "True")
    assert status(scene, "other") == {}


def test_a_dry_run_a_refused_write_and_failed_fetches(scene, cluster, caplog, monkeypatch):
    repo, away = scene.repo, scene.directory / "away"
    repo.bundle("web", cluster.namespace(), {"a": "1"})
    repo.commit()
    create(cluster)

    def is_write(exchange):
        return exchange.path.endswith(f"{SUMMARIES}/fleetns/status")

    with serve_proxy(cluster.plane) as proxy:
        proxy.meddle = lambda exchange: Refusal(403) if is_write(exchange) else None
        options = {
            **scene.options(),
            "kubeconfig": proxy.kubeconfig(cluster.plane.kubeconfig, away.with_name("k")),
        }
        with fleetns.Agent(repo.url, name=repo.name, dry_run=True, **options) as agent:
            tries = eventually(lambda: (at := [e.at for e in proxy.exchanges if is_write(e)])[3:] and at)
            assert all(later - earlier >= 0.1 * 2**n for n, (earlier, later) in enumerate(pairwise(tries)))
            assert agent.wait_until_ready(0)
            assert len([record for record in caplog.records if "NamespaceSummary" in record.message]) == 1

            proxy.meddle = lambda exchange: None
            filled = eventually(lambda: status(scene))
            assert (filled["dryRun"], filled["readyBundles"], ready(scene)["status"]) == (True, 0, "True")

            mark = cluster.mark()
            repo.path.rename(away)
            agent.trigger()
            eventually(lambda: scene.ready(repo.name, "namespacerepos").get("reason") == "FetchFailed")
            time.sleep(3 * timing.SETTLE_SECONDS)
            away.rename(repo.path)
            agent.trigger()
            eventually(lambda: scene.ready(repo.name, "namespacerepos").get("reason") != "FetchFailed")
            assert written(cluster, mark) == []

            monkeypatch.setattr(timing, "RETRY_SECONDS", 0.5)
            repo.path.rename(away)
            agent.trigger()
            eventually(lambda: ready(scene)["reason"] == "FetchFailed")
            assert ready(scene)["message"].startswith(f"1 repo failing: {repo.name} (FetchFailed)")
