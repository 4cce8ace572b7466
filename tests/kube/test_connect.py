"""Kubeconfigs that the Python client would read otherwise than kubectl."""

import base64
import json
import os
import socket

import pytest
import urllib3
import yaml

from fleetns import FleetnsError
from fleetns._kube import client
from fleetns._kube.connect import connect
from fleetns._kube.contexts import Contexts
from fleetns._kube.cutoff import Cutoff


def kubeconfig(path, port, user=None, **cluster):
    name = path.name
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{port}", **cluster}}],
        "users": [{"name": name, "user": user or {"token": "t"}}],
    }
    path.write_text(yaml.safe_dump(document))
    return str(path)


def test_of_several_files_the_first_names_the_context(tmp_path, monkeypatch):
    files = [str(tmp_path / "missing"), kubeconfig(tmp_path / "staging", 1), kubeconfig(tmp_path / "prod", 2)]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(files))
    assert (connect().host, connect(context="prod").host) == ("https://127.0.0.1:1", "https://127.0.0.1:2")


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"token": "t", "as": "nobody"}, "impersonates"),
        (
            {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}},
            "credential plugin",
        ),
    ],
)
def test_it_never_goes_on_as_somebody_else(tmp_path, user, cause):
    with pytest.raises(FleetnsError, match=cause):
        connect(kubeconfig(tmp_path / "config", 1, user))


def test_a_broken_file_among_several_is_named_but_not_quoted(tmp_path):
    (tmp_path / "broken").write_text("users:\n\t- token: s3cret\n")
    with pytest.raises(FleetnsError, match=r": broken is malformed at line 2\. Check"):
        connect(os.pathsep.join([kubeconfig(tmp_path / "sound", 1), str(tmp_path / "broken")]))


def test_a_plugin_that_asks_about_the_cluster_gets_an_authority_that_is_in_a_file(tmp_path):
    (tmp_path / "ca.pem").write_text("the authority")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "provideClusterInfo": True,
        "command": "sh",
        "args": ["-c", """printenv KUBERNETES_EXEC_INFO > told; echo '{"status": {"token": "t"}}'"""],
    }
    path = kubeconfig(tmp_path / "config", 1, {"exec": plugin}, **{"certificate-authority": "ca.pem"})
    Contexts(path, tmp_path).client("config", Cutoff())
    told = json.loads((tmp_path / "told").read_text())["spec"]["cluster"]
    assert base64.b64decode(told["certificate-authority-data"]) == b"the authority"


def test_a_socks_proxy_is_supported(tmp_path):
    kube = connect(kubeconfig(tmp_path / "config", 1, **{"proxy-url": "socks5://127.0.0.1:1"}))
    with pytest.raises(FleetnsError, match="cannot reach"):
        kube.get("/api")


def test_json_may_escape_a_character_as_a_surrogate_pair(tmp_path):
    path = tmp_path / "prod-\N{ROCKET}"
    kubeconfig(path, 1)
    path.write_text(json.dumps(yaml.safe_load(path.read_text())))
    assert connect(path, context=path.name).host == "https://127.0.0.1:1"


def test_a_server_that_never_shakes_hands_is_told_of_in_plain_words(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_TIMEOUT", urllib3.Timeout(0.1))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        kube = connect(kubeconfig(tmp_path / "config", silent.getsockname()[1]))
        with pytest.raises(FleetnsError, match=r"127.0.0.1:\d+: The handshake operation timed out\. Check"):
            kube.get("/api")
