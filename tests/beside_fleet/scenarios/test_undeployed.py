"""`--from-agent` passes on why Fleet has not deployed a bundle."""

import json
import time

import pytest
import urllib3

from tests.support.cluster import eventually
from tests.support.fleet.real import RealFleet


def notes(scene, directory):
    found = scene.status(f"{scene.repo.name}-{directory}") or {}
    return " ".join(
        each["message"]
        for each in found.get("status", {}).get("notes", ())
        if each["reason"] == "FleetNotDeployed"
    )


def every_version(plane, path, since):
    token = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]
    fields = {"watch": "1", "resourceVersion": since, "timeoutSeconds": "1"}
    with urllib3.PoolManager(ca_certs=str(plane.ca_file)) as pool:
        answer = pool.request(
            "GET", plane.url + path, fields=fields, headers={"Authorization": f"Bearer {token}"}
        )
    return answer.data.decode()


def test_what_fleet_has_not_deployed_has_its_reason_until_it_has(scene, cluster, fleet):
    if not isinstance(fleet, RealFleet):
        pytest.skip("the double has no dependencies, Helm or rollout strategy")
    repo, ns = scene.repo, {name: cluster.namespace() for name in ("healthy", "held", "waiting", "failing")}
    no_outage = {"rolloutStrategy": {"maxUnavailable": 0}}
    repo.bundle("healthy", ns["healthy"], {"a": "1"})
    repo.bundle("held", ns["held"], {"a": "1"}, **no_outage)
    scene.sidecar("--from-agent")
    path = f"/apis/fleetns.io/v1alpha1/namespaces/{cluster.agent_namespace}/namespacebundles"
    start = cluster.get(path)["metadata"]["resourceVersion"]
    for value in "12":
        repo.bundle("healthy", ns["healthy"], {"a": value})
        fleet.deploy(repo)
        eventually(lambda value=value: cluster.labels(ns["healthy"]).get("a") == value)
    eventually(lambda: fleet.deployments()[f"{repo.name}-held"]["status"].get("ready"))
    history = every_version(cluster.plane, path, start)
    assert f"{repo.name}-healthy" in history and "FleetNotDeployed" not in history

    repo.bundle("held", ns["held"], {"a": "1", "next": "1"}, **no_outage)
    repo.bundle("healthy", ns["healthy"], {"a": "3"}, paused=True)
    repo.bundle("waiting", ns["waiting"], {"a": "1"}, dependsOn=[{"name": f"{repo.name}-failing"}])
    repo.bundle("failing", ns["failing"], {"a": "1"})
    repo.manifest("failing", "ConfigMap", name="Not_A_Name")
    fleet.apply(repo, repo.commit())
    eventually(lambda: "Not_A_Name" in notes(scene, "failing"), timeout=60)
    eventually(lambda: f"not ready: [{repo.name}-failing]" in notes(scene, "waiting"), timeout=60)
    eventually(lambda: "label next" in notes(scene, "held") and "rollout" in notes(scene, "held"))
    eventually(lambda: "(label a): it is paused" in notes(scene, "healthy"))

    time.sleep(2)
    mark = cluster.mark()
    time.sleep(8)
    assert [*cluster.writes(mark, "namespacebundles"), *cluster.writes(mark, "namespacerepos")] == []

    repo.bundle("held", ns["held"], {"a": "1", "next": "1"})
    repo.bundle("healthy", ns["healthy"], {"a": "3"})
    repo.manifest("failing", "ConfigMap", name="a-name")
    fleet.deploy(repo)
    eventually(lambda: not any(notes(scene, name) for name in ns))
