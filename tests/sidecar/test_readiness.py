"""`Ready` means that something is maintaining the keys."""

import json
import time

import pytest

from tests.support.chart import install_chart
from tests.support.cluster import RBAC, eventually
from tests.support.gitservers import serve_http
from tests.support.proxy import serve_proxy
from tests.support.scene import ENFORCE, fleet_object, fleetns, settings


@pytest.fixture
def start(scene, cluster):
    kubeconfig = install_chart(cluster)
    return lambda *args: scene.sidecar(*args, kubeconfig=kubeconfig)


@pytest.fixture
def name(scene, cluster):
    """Of a bundle that may be applied."""
    cluster.account("fleet-default", "*")
    scene.repo.bundle("app", cluster.namespace(), {"a": "1"})
    scene.repo.commit()
    return f"{scene.repo.name}-app"


@pytest.fixture
def proxy(plane):
    with serve_proxy(plane) as serving:
        yield serving


def reaches(scene, name, reason, plural="namespacebundles"):
    eventually(lambda: scene.ready(name, plural).get("reason") == reason)
    return scene.ready(name, plural)


def test_a_bundle_of_a_repo_that_a_policy_refuses_is_not_ready(scene, start, name):
    start(*scene.configure(scene.repo.git_repo()))
    reaches(scene, name, "Applied")
    scene.configure(scene.repo.git_repo(), fleet_object("Policy", "strict", requireServiceAccount=True))
    assert "not being maintained" in reaches(scene, name, "PolicyViolation")["message"]
    assert scene.status(name)["spec"]["labels"] == {"a": "1"}
    scene.configure(scene.repo.git_repo())
    reaches(scene, name, "Applied")


def test_nor_is_one_that_a_new_sidecar_cannot_fetch_or_is_not_given(scene, start, name):
    first = start(scene.repo.url, "--name", scene.repo.name)
    reaches(scene, name, "Applied")
    first.terminate()
    second = start(f"{scene.repo.url}-gone", "--name", scene.repo.name)
    assert reaches(scene, name, "FetchFailed")["status"] == "False"
    reaches(scene, scene.repo.name, "FetchFailed", "namespacerepos")
    second.terminate()
    start(scene.new_repo().path, "--name", "another")
    reaches(scene, name, "NotRunning")
    reaches(scene, scene.repo.name, "NotRunning", "namespacerepos")


def test_a_repo_whose_first_fetch_has_not_ended_is_not_ready(scene, cluster, name):
    with serve_http(scene.repo) as server:
        server.hang = True
        scene.sidecar(server.url, "--name", scene.repo.name, kubeconfig=install_chart(cluster), ready=False)
        eventually(lambda: scene.ready(scene.repo.name, "namespacerepos").get("reason") == "Progressing", 20)
        assert "has not been read yet" in fleetns("status", *scene.where(), code=1).out
        server.hang = False
        reaches(scene, scene.repo.name, "Fetched", "namespacerepos")


def test_a_sidecar_that_loses_its_watches_says_so_and_idles_until_they_are_back(scene, cluster, name, proxy):
    kubeconfig = proxy.kubeconfig(install_chart(cluster), scene.directory / "kubeconfig")
    sidecar = scene.sidecar(scene.repo.path, kubeconfig=kubeconfig)
    reaches(scene, name, "Applied")
    role = cluster.get(f"/apis/{RBAC}/v1/namespaces/{cluster.agent_namespace}/roles/fleetns")
    role["metadata"] = {"name": "fleetns", "namespace": cluster.agent_namespace}
    cluster.apply(
        {**role, "rules": [rule for rule in role["rules"] if rule["resources"] != ["serviceaccounts"]]}
    )
    proxy.end_watches(cleanly=True)

    assert "serviceaccounts" in reaches(scene, name, "Forbidden")["message"]
    reaches(scene, scene.repo.name, "Forbidden", "namespacerepos")
    assert (sidecar.get("/readyz").status, sidecar.get("/healthz").status) == (503, 200)
    assert b"serviceaccounts" in sidecar.get("/readyz").data
    mark = cluster.mark()
    time.sleep(1)
    assert cluster.writes(mark, "namespacebundles") == cluster.writes(mark, "namespacerepos") == []

    cluster.apply(role)
    reaches(scene, name, "Applied")
    assert sidecar.get("/readyz").status == 200


def test_bundles_that_waited_for_one_namespace_are_in_no_fight_and_one_warning_is_enough(
    scene, cluster, start
):
    ns, names = cluster.unique("late"), [f"{scene.repo.name}-b{number}" for number in range(15)]
    for number in range(15):
        scene.repo.bundle(f"b{number}", ns, {f"k{number}": "1"})
    sidecar = start(scene.repo.path)
    repo = reaches(scene, scene.repo.name, "BundlesNotReady", "namespacerepos")
    assert repo["message"].startswith("15 of 15 bundles not ready")
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}})
    for _ in range(2):
        eventually(lambda: len(cluster.labels(ns)) == 15, timeout=10)
        cluster.edit(ns, {"k0": None})
    eventually(lambda: all(scene.ready(name).get("reason") == "Applied" for name in names))
    reaches(scene, scene.repo.name, "Fetched", "namespacerepos")
    reasons = [json.loads(line).get("reason") for line in sidecar.log.splitlines()]
    assert (reasons.count("Contended"), reasons.count("WritesAsItself")) == (0, 1)


def test_a_dry_run_says_which_pods_a_level_would_refuse(scene, cluster, start):
    ns = cluster.namespace()
    cluster.privileged_pod(ns, "debug-shell")
    scene.repo.bundle("app", ns, {ENFORCE: "restricted"})
    start(scene.repo.path, "--dry-run")
    assert "debug-shell" in reaches(scene, f"{scene.repo.name}-app", "DryRun")["message"]


def test_a_pin_that_is_refused_shows_in_status_until_it_is_written(scene, cluster):
    ns, kubeconfig = cluster.namespace(), install_chart(cluster, {"rbac": {"writeAsSelf": False}})
    pinned = settings(pins=[{"namespaces": [ns], "labels": {"a": "1"}}])
    scene.sidecar(*scene.configure(pinned), kubeconfig=kubeconfig)
    reaches(scene, "pins.fleetns.io", "Forbidden", "namespacerepos")
    for flags in ((), ("--namespace", ns)):
        assert f"a pin of {ns}: fleetns itself may not patch" in scene.command("status", *flags, code=1).out
    cluster.account("fleetns", [ns])
    eventually(lambda: scene.status("pins.fleetns.io", "namespacerepos") is None)
    assert cluster.labels(ns) == {"a": "1"}
    cluster.remove_namespace(ns)  # The next sidecar on this control plane would release the pin.
