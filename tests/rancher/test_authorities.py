"""fleetns trusts a server exactly when kubectl does. Python 3.13 is stricter by default than 3.11."""

import base64
import json
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from fleetns._kube.client import ApiError
from fleetns._kube.connect import connect
from fleetns.testing import find_program
from tests.support.authorities import Issued
from tests.support.forward_proxy import serve_forward_proxy
from tests.support.proxy import serve_proxy

ROOT = Issued("root")
INTERMEDIATE = Issued("intermediate", ROOT)
SERVER = INTERMEDIATE.server()
BARE = Issued("kubernetes", bare=True)
OLD = Issued("old", key=rsa.generate_private_key(65537, 1024))
EXPIRED = Issued("expired", ROOT, days=-1)

TRUSTED = {
    "the root": (SERVER, ROOT.pem, {}),
    "an intermediate, as in RKE2": (SERVER, INTERMEDIATE.pem, {}),
    "the server's own certificate": (SERVER, SERVER.pem, {}),
    "no key identifiers, as in EKS": (BARE.server(bare=True), BARE.pem, {}),
    "a short RSA key": (OLD.server(), OLD.pem, {}),
    "one of several, among remarks": (SERVER, "# Zürich\n".encode() + BARE.pem + INTERMEDIATE.pem, {}),
    "another name": (INTERMEDIATE.server("127.0.0.2"), INTERMEDIATE.pem, {"tls-server-name": "127.0.0.2"}),
    "the machine's authorities": (SERVER, b"", {}),
    "no verification": (BARE.server(), b"", {"insecure-skip-tls-verify": True}),
}
REFUSED = {
    "a sibling of the intermediate": (SERVER, Issued("intermediate", ROOT).pem, {}),
    "only the machine trusts it": (SERVER, BARE.pem, {}),
    "nobody trusts it": (BARE.server(), b"", {}),
    "the wrong address": (INTERMEDIATE.server("127.0.0.2"), INTERMEDIATE.pem, {}),
    "an expired server": (INTERMEDIATE.server(days=-1), INTERMEDIATE.pem, {}),
    "an expired intermediate": (EXPIRED.server(), EXPIRED.pem, {}),
    "an issuer that is no authority": (SERVER.server(), INTERMEDIATE.pem, {}),
}


def kubeconfig(server, directory, authority, more):
    path = server.kubeconfig(server.plane.kubeconfig, directory / "kubeconfig")
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] |= {
        "certificate-authority-data": base64.b64encode(authority).decode(),
        **more,
    }
    path.write_text(json.dumps(config))
    return path


def kubectl_connects(path):
    command = [find_program("kubectl"), "--kubeconfig", path, "get", "--raw", "/api"]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize("case", [*TRUSTED, *REFUSED])
def test_as_kubectl(case, plane, tmp_path, monkeypatch):
    served, authority, more = (TRUSTED | REFUSED)[case]
    (tmp_path / "machine.pem").write_bytes(ROOT.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "machine.pem"))
    with serve_proxy(plane, served.context(tmp_path)) as proxy:
        path = kubeconfig(proxy, tmp_path, authority, more)
        assert kubectl_connects(path) == (case in TRUSTED)
        kube = connect(path)
        if case in TRUSTED:
            assert kube.get("/api")["kind"] == "APIVersions"
        else:
            with pytest.raises(ApiError, match=r"certificate is not trusted: .*certificate-authority"):
                kube.get("/api")
        kube.close()


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_as_kubectl_through_a_proxy_url_with_a_login(scheme, plane, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")  # It bears only on the environment's proxies.
    tls = SERVER.context(tmp_path)
    with (
        serve_proxy(plane, tls) as server,
        serve_forward_proxy(scheme, ("robot", "s3cr/et"), tls if scheme == "https" else None) as proxy,
    ):
        route = {"proxy-url": proxy.url.replace("://", "://robot:s3cr%2Fet@")}
        path = kubeconfig(server, tmp_path, INTERMEDIATE.pem, route)
        assert kubectl_connects(path)
        kube = connect(path)
        assert kube.get("/api")["kind"] == "APIVersions"
        kube.close()
        assert len(proxy.ports) == 2
