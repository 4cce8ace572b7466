"""Through a mock of Rancher's proxy, as with a kubeconfig that was downloaded from Rancher."""

import re

import pytest
import yaml

import fleetns
from fleetns._kube.client import ApiError
from fleetns._kube.connect import connect
from tests.support.proxy import Refusal, serve_proxy
from tests.support.rancher import RancherProxy


@pytest.fixture
def proxy(plane):
    with serve_proxy(plane) as serving:
        serving.meddle = RancherProxy(plane)
        yield serving


def test_a_refused_impersonation_shows_ranchers_words_and_the_rule(cluster, plane, proxy, scene):
    namespace = cluster.namespace()
    team, person = cluster.account("fleet-default", may_patch=[namespace]), cluster.account("person")
    cluster.grant(
        person,
        {"apiGroups": [""], "resources": ["namespaces", "serviceaccounts"], "verbs": ["get", "list"]},
        {"apiGroups": ["", "fleetns.io"], "resources": ["configmaps"], "verbs": ["*"]},
    )
    scene.repo.bundle("web", namespace, {"team": "a"})
    original = plane.kubeconfig_for(cluster.agent_namespace, "person")

    def sync(cluster_id):
        kubeconfig = proxy.meddle.kubeconfig(proxy, original, scene.directory / cluster_id, cluster_id)
        return fleetns.sync(scene.repo.path, **scene.options() | {"kubeconfig": kubeconfig})

    [error] = sync("c-m-1").errors
    assert error.reason == "Forbidden"
    assert "not allowed to impersonate service account" in error.message
    cluster.grant(person, yaml.safe_load(re.search(r"\{.*\}", error.remedy)[0]))

    assert [error.reason for error in sync("local").errors] == ["NotImpersonated"]
    mark = cluster.mark()
    assert sync("c-m-1").errors == ()
    assert cluster.labels(namespace) == {"team": "a"}
    assert [write["user"]["username"] for write in cluster.writes(mark)] == [team]


def test_what_a_proxy_says_is_shown_as_one_short_line(cluster, plane, proxy, tmp_path):
    kube = connect(proxy.meddle.kubeconfig(proxy, plane.kubeconfig, tmp_path / "config", "c-m-1"))

    def failure(**options):
        with pytest.raises(ApiError) as caught:
            kube.request("GET", "/api", **options)
        return caught.value.message.partition(" answered ")[2]

    gone = failure(as_user=f"system:serviceaccount:{cluster.agent_namespace}:gone")
    assert re.fullmatch('500 .*: unable to create token .*"gone" not found', gone)
    for text, shown in {
        "cluster agent\ndisconnected\n": "503 Service Unavailable: cluster agent disconnected",
        '{"error": "\x1b[2J"}': '503 Service Unavailable: {"error": "\\x1b[2J"}',
        "x" * 10_000: "503 Service Unavailable: " + "x" * 300,
        "<html><body>A whole page</body></html>": "503 Service Unavailable",
        "": "503 Service Unavailable",
    }.items():
        proxy.meddle = lambda _, text=text: Refusal(503, text=text)
        assert failure() == shown
    proxy.meddle = lambda exchange: Refusal(403, text=f"bad {exchange.headers['authorization']}")
    assert failure() == "403 Forbidden: bad Bearer ***"
    kube.close()
