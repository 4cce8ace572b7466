"""Webhooks and git credentials, from the Secret in the cluster to the label."""

import base64
import os
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import urllib3

from fleetns.testing import find_program
from tests.support.chart import install_chart, may
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http, serve_https, serve_ssh
from tests.support.scene import fleet_object, settings
from tests.support.webhooks import PROVIDERS, SECRET, delivery


def store_secret(cluster, name, values, kind="Opaque"):
    metadata = {"name": name, "namespace": cluster.agent_namespace}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "stringData": values}
    )


def git_repo(cluster, name, **spec):
    return fleet_object("GitRepo", name, cluster.agent_namespace, spec={"disablePolling": True, **spec})


def test_each_provider_with_good_and_bad_credentials_and_a_burst(scene, cluster):
    ns, wrong = cluster.namespace(), dict.fromkeys(SECRET, str(uuid.uuid4()))
    store_secret(cluster, "gitjob-webhook", SECRET)
    scene.repo.commit()
    with serve_http(scene.repo) as server:
        config = scene.configure(git_repo(cluster, "repo", repo=server.url))
        sidecar = scene.sidecar(*config, kubeconfig=install_chart(cluster))
        for provider in PROVIDERS:
            scene.repo.bundle("app", ns, {"via": provider})
            scene.repo.commit()
            asked = len(server.requests)
            assert sidecar.deliver(*delivery(provider, server.url, secret=wrong)) == 401
            assert sidecar.deliver(*delivery(provider, server.url, secret=None)) == 401
            assert sidecar.deliver(*delivery(provider, server.url, ref="refs/heads/other")) == 200
            assert len(server.requests) == asked
            assert sidecar.deliver(*delivery(provider, server.url)) == 202
            eventually(lambda provider=provider: cluster.labels(ns) == {"via": provider})

        with ThreadPoolExecutor(8) as senders:
            assert set(
                senders.map(lambda _: sidecar.deliver(*delivery("github", server.url)), range(200))
            ) == {202}
        assert sidecar.metric('fleetns_fetches_total{result="unchanged"}') < 20
        headers, _ = delivery("github", server.url)
        assert sidecar.deliver(headers, b"{") == 400
        with socket.create_connection(urllib3.util.parse_url(sidecar.url)[2:4]) as sender:
            sender.sendall(b"POST /webhook HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n")
            assert b" 413 " in sender.recv(100)
    assert sidecar.get("/healthz").status == 200
    assert not any(value in sidecar.log for value in SECRET.values())


def test_losing_the_right_to_read_the_secret_does_not_switch_authentication_off(scene, cluster):
    store_secret(cluster, "gitjob-webhook", SECRET)
    scene.repo.commit()
    repo, home = git_repo(cluster, "repo", repo=scene.repo.url), cluster.agent_namespace
    kubeconfig = install_chart(cluster)
    sidecar = scene.sidecar(*scene.configure(repo), kubeconfig=kubeconfig)
    assert sidecar.deliver(*delivery("github", scene.repo.url)) == 202
    for binding in cluster.get(
        bindings := f"/apis/rbac.authorization.k8s.io/v1/namespaces/{home}/rolebindings"
    )["items"]:
        cluster.delete(f"{bindings}/{binding['metadata']['name']}")
    eventually(
        lambda: (
            not may(
                cluster,
                f"system:serviceaccount:{home}:fleetns",
                "get",
                "secrets",
                namespace=home,
                name="gitjob-webhook",
            )
        )
    )
    scene.configure(repo, settings())  # A new configuration makes it look the Secret up again.

    def refused_after_a_failed_look_up():
        assert sidecar.deliver(*delivery("github", scene.repo.url, secret=None)) != 202
        return "cannot read the webhook secret" in sidecar.log

    eventually(refused_after_a_failed_look_up)
    assert sidecar.deliver(*delivery("github", scene.repo.url, secret=None)) == 401
    assert sidecar.deliver(*delivery("github", scene.repo.url)) == 202


def test_https_and_ssh_with_secrets_from_the_cluster(scene, cluster):
    ns, other = cluster.namespace(), scene.new_repo()
    for repo, key in ((scene.repo, "https"), (other, "ssh")):
        repo.bundle("app", ns, {key: "1"})
        repo.commit()
    with serve_https(scene.repo, auth=("bot", "rotated")) as https, serve_ssh(other) as ssh:
        store_secret(cluster, "https", {"username": "bot", "password": "expired"}, "kubernetes.io/basic-auth")
        keys = {"ssh-privatekey": ssh.private_key.decode(), "known_hosts": ssh.known_hosts.decode()}
        store_secret(cluster, "ssh", keys, "kubernetes.io/ssh-auth")
        authority = base64.b64encode(https.ca_pem).decode()
        config = scene.configure(
            git_repo(cluster, "https", repo=https.url, clientSecretName="https", caBundle=authority),
            git_repo(cluster, "ssh", repo=ssh.url, clientSecretName="ssh"),
        )
        sidecar = scene.sidecar(
            *config, kubeconfig=install_chart(cluster, {"rbac": {"secrets": ["https", "ssh"]}})
        )
        eventually(lambda: cluster.labels(ns) == {"ssh": "1"})
        failure = eventually(lambda: scene.repo_verdict("https"))
        assert failure["reason"] == "FetchFailed"
        store_secret(cluster, "https", {"username": "bot", "password": "rotated"}, "kubernetes.io/basic-auth")
        eventually(lambda: cluster.labels(ns) == {"ssh": "1", "https": "1"})
    assert not any(password in sidecar.log + failure["message"] for password in ("expired", "rotated"))


GITEA_SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
"""


@pytest.fixture
def gitea(tmp_path):
    """The URL of a real Gitea, with the user `dev`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (home := tmp_path / "gitea").mkdir()
    (home / "app.ini").write_text(GITEA_SETTINGS.format(port=port))
    command = [find_program("gitea"), "--work-path", home, "--config", home / "app.ini"]
    user = ["--username", "dev", "--password", "dev-password", "--email", "dev@example.com"]
    subprocess.run([*command, "migrate"], check=True)
    subprocess.run([*command, "admin", "user", "create", *user, "--must-change-password=false"], check=True)
    with subprocess.Popen([*command, "web"]) as server:

        def listening():
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listening, timeout=60)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.mark.skipif(
    not os.environ.get("FLEETNS_TEST_GITEA"), reason="set FLEETNS_TEST_GITEA=1 to download Gitea"
)
def test_a_real_gitea_from_push_to_label(scene, cluster, gitea):
    def post(path, body):
        headers = urllib3.make_headers(basic_auth="dev:dev-password")
        assert urllib3.request("POST", f"{gitea}/api/v1/{path}", json=body, headers=headers).status == 201

    def push(value):
        scene.repo.bundle("app", ns, {"a": value})
        scene.repo.commit()
        scene.repo.git("push", url.replace("//", "//dev:dev-password@"), "master")
        eventually(lambda: cluster.labels(ns) == {"a": value})

    ns, url = cluster.namespace(), f"{gitea}/dev/bundles.git"
    post("user/repos", {"name": "bundles", "private": True})
    store_secret(cluster, "gitjob-webhook", {"gogs": "shared"})
    store_secret(
        cluster, "gitcredential", {"username": "dev", "password": "dev-password"}, "kubernetes.io/basic-auth"
    )
    sidecar = scene.sidecar(
        *scene.configure(git_repo(cluster, "repo", repo=url)), kubeconfig=install_chart(cluster)
    )
    push("first")
    hook = {"url": f"{sidecar.url}/webhook", "content_type": "json", "secret": "shared"}
    post("repos/dev/bundles/hooks", {"type": "gitea", "active": True, "events": ["push"], "config": hook})
    push("second")
    assert sidecar.metric('fleetns_webhooks_total{result="accepted"}') >= 1
