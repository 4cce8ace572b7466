"""The shield's webhook on loopback: its certificate, a sidecar that serves it, and its configuration."""

import os
import re
import secrets
import select
import signal
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import trustme

from fleetns._admission.shield import PROBE_MANAGER, client_config, shield_webhook
from tests.support.cluster import eventually

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class Certificates:
    """A directory that is laid out, and changes, as a mounted Secret does."""

    def __init__(self, directory, authority=None):
        self.directory = directory
        self.authority = authority or trustme.CA()
        directory.mkdir(parents=True)
        self.issue()
        for name in ("tls.crt", "tls.key"):
            (directory / name).symlink_to(f"..data/{name}")

    def issue(self, **validity):
        issued = self.authority.issue_cert("127.0.0.1", **validity)
        self.mount(issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes())

    def expire(self):
        yesterday = datetime.now(UTC) - timedelta(days=1)
        self.issue(not_before=yesterday - timedelta(days=1), not_after=yesterday)

    def mount(self, certificate, key):
        version = self.directory / f"..{secrets.token_hex(4)}"
        version.mkdir()
        (version / "tls.crt").write_bytes(certificate)
        (version / "tls.key").write_bytes(key)
        (self.directory / "..next").symlink_to(version.name)
        (self.directory / "..next").rename(self.directory / "..data")

    @property
    def flags(self):
        """For `fleetns run`."""
        return "--shield-listen", "127.0.0.1:0", "--shield-certs", self.directory


def shield_url(sidecar):
    return f"https://{eventually(lambda: re.search(r'the shield is on ([0-9.:]+)', sidecar.log))[1]}/shield"


def shield_pid(sidecar):
    """Of the sidecar's child that serves the webhook."""
    children = Path(f"/proc/{sidecar.process.pid}/task/{sidecar.process.pid}/children").read_text()
    return int(children.split()[0])


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Service(socketserver.ThreadingTCPServer):
    """Stands in for kube-proxy: a new connection goes to the present endpoint, and an old one stays put."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self._port, self._callers = None, []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def route_to(self, sidecar):
        self._port = urlsplit(shield_url(sidecar)).port

    def cut(self):
        """Ends every connection, so that the next review needs a new one."""
        while self._callers:
            with suppress(OSError):
                self._callers.pop().shutdown(socket.SHUT_RDWR)

    def finish_request(self, caller, _):
        self._callers.append(caller)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as replica:
            other = {caller: replica, replica: caller}
            while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                other[end].sendall(data)

    def server_close(self):
        self.shutdown()
        self.cut()
        super().server_close()


def probe(cluster, user):
    """The warnings that a dry run as `user` gets, who must be allowed to patch the namespace `default`."""
    params = {"dryRun": "All", "fieldManager": PROBE_MANAGER}
    options = {"content_type": "application/merge-patch+json", "user": user, "params": params}
    answer = cluster.plane.request("PATCH", "/api/v1/namespaces/default", {}, **options)
    assert answer.status == 200, answer.body
    return answer.warnings


@contextmanager
def webhook_installed(cluster, url, certificates):
    """Entered once the API server calls `url` for the accounts of the cluster's agent namespace."""
    authority = certificates.authority.cert_pem.bytes()
    configuration = shield_webhook(cluster.agent_namespace, client_config(url, authority))
    user = cluster.account("shield-probe", may_patch=["default"])
    try:
        [stored] = cluster.apply(configuration)
        eventually(lambda: probe(cluster, user))
        yield stored
    finally:
        cluster.delete(f"{CONFIGURATIONS}/{configuration['metadata']['name']}")


@contextmanager
def shielding_sidecar(scene, *args):
    """A ready `fleetns run ARGS` whose webhook the API server calls."""
    certificates = Certificates(scene.directory / scene.cluster.unique("certificates"))
    sidecar = scene.sidecar(*args, *certificates.flags)
    sidecar.certificates, sidecar.shield_url = certificates, shield_url(sidecar)
    with webhook_installed(scene.cluster, sidecar.shield_url, certificates):
        yield sidecar
