"""Kubeconfigs that the Python client would read otherwise than kubectl."""

import os

import pytest
import yaml

from fleetns import FleetnsError
from fleetns._kube.connect import connect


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


def test_a_socks_proxy_is_supported(tmp_path):
    kube = connect(kubeconfig(tmp_path / "config", 1, **{"proxy-url": "socks5://127.0.0.1:1"}))
    with pytest.raises(FleetnsError, match="cannot reach"):
        kube.get("/api")
