"""The shield's webhook on loopback: its certificate, a sidecar that serves it, and its configuration."""

import re
import secrets
from contextlib import contextmanager

import trustme

from fleetns._admission.shield import PROBE_MANAGER, client_config, shield_webhook
from tests.support.cluster import eventually

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class Certificates:
    """A directory that is laid out, and changes, as a mounted Secret does."""

    def __init__(self, directory):
        self.directory = directory
        self.authority = trustme.CA()
        directory.mkdir(parents=True)
        self.issue()
        for name in ("tls.crt", "tls.key"):
            (directory / name).symlink_to(f"..data/{name}")

    def issue(self, **validity):
        issued = self.authority.issue_cert("127.0.0.1", **validity)
        self.mount(issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes())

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
