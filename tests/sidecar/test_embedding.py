"""`fleetns.Agent` and the other calls, as a guest in a host program."""

import logging
import signal
import subprocess
import sys
import threading

import pytest
import urllib3
from kubernetes import config

import fleetns
from tests.support.cluster import Cluster, eventually
from tests.support.scene import ROOT, environment


def test_two_agents_share_nothing_and_leave_nothing_behind(scene, cluster):
    before = set(threading.enumerate()), signal.getsignal(signal.SIGTERM), list(logging.root.handlers)
    repos, namespaces, results, agents = [scene.repo, scene.new_repo()], [], [[], []], []
    for repo, seen in zip(repos, results, strict=True):
        namespaces.append(cluster.namespace())
        repo.bundle("app", namespaces[-1], {"a": "1"})
        repo.commit()
        options = {**scene.options(), "agent_namespace": Cluster(cluster.plane).agent_namespace}
        agents.append(fleetns.Agent(repo.url, listen="127.0.0.1:0", on_result=seen.append, **options))

    with agents[0], agents[1]:
        assert all(agent.wait_until_ready(20) for agent in agents)
        eventually(lambda: all(results))
        agents[0].stop()
        repos[1].bundle("app", namespaces[1], {"a": "2"})
        repos[1].commit()
        agents[1].trigger()
        eventually(lambda: len(results[1]) == 2, timeout=10)
        metrics = urllib3.request("GET", "http://{}:{}/metrics".format(*agents[1].address)).data.decode()
        assert 'fleetns_changes_total{action="add"} 1.0' in metrics

    for seen, ns, values in zip(results, namespaces, (["1"], ["1", "2"]), strict=True):
        assert [(c.namespace, c.new) for result in seen for c in result.changes] == [(ns, v) for v in values]
    assert not agents[0].wait_until_ready()
    eventually(lambda: set(threading.enumerate()) <= before[0])
    assert (signal.getsignal(signal.SIGTERM), logging.root.handlers) == before[1:]


def test_a_callers_client_is_used_and_its_impersonated_groups_are_not(scene, cluster, capfd):
    ns = cluster.namespace()
    cluster.account("tenant")
    scene.repo.bundle("app", ns, {"a": "1"})
    client = config.new_client_from_config(str(cluster.plane.kubeconfig))
    client.set_default_header("Impersonate-User", "someone")
    client.set_default_header("Impersonate-Group", "system:masters")
    options = {"api_client": client, "agent_namespace": cluster.agent_namespace}
    assert [e.reason for e in fleetns.sync(scene.repo.path, service_account="tenant", **options).errors] == [
        "Forbidden"
    ]
    assert fleetns.sync(scene.repo.path, **options).changes[0].action is fleetns.Action.ADD
    assert capfd.readouterr() == ("", "")


def test_start_raises_for_what_no_retry_would_mend(scene):
    (scene.config / "bad.yaml").write_text("kind: [")
    with pytest.raises(fleetns.FleetnsError, match=r"bad\.yaml"):
        fleetns.Agent(config=[scene.config], **scene.options()).start()
    with pytest.raises(fleetns.FleetnsError, match="HOST:PORT"):
        fleetns.Agent(scene.repo.path, listen="8090", **scene.options()).start()


def test_the_example(scene, cluster):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, {"a": "1"})
    command = [sys.executable, ROOT / "examples/embedded.py", scene.repo.path, cluster.agent_namespace]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, env=environment(KUBECONFIG=str(cluster.plane.kubeconfig)), **pipes
    ) as host:
        assert f"{ns}: add label a: 1\n" in (host.stdout.readline() for _ in range(2))
        host.communicate("\n")
    assert host.returncode == 0
