"""Certificate requests, the rights around them, and their two ends running on threads."""

import base64
import threading
from contextlib import contextmanager

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fleetns._identity.grant import Grant

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
SIGNER = "kubernetes.io/kube-apiserver-client"
OURS = {"app.kubernetes.io/name": "fleetns"}


def rule(resource, *verbs, **more):
    return {"apiGroups": ["certificates.k8s.io"], "resources": [resource], "verbs": list(verbs), **more}


REQUESTER_RULES = [rule("certificatesigningrequests", "create", "get")]
APPROVER_RULES = [
    rule("certificatesigningrequests", "get", "list", "watch"),
    rule("certificatesigningrequests/approval", "update"),
    rule("signers", "approve", resourceNames=[SIGNER]),
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
]


def account_with(cluster, name, rules):
    """The kubeconfig of a new account in the agent's namespace."""
    cluster.grant(cluster.account(name), *rules)
    return cluster.plane.kubeconfig_for(cluster.agent_namespace, name)


def grant_for(cluster, user="fleetns"):
    return Grant(f"{cluster.agent_namespace}/pod", user)


def pem(subject="CN=fleetns", extension=None):
    if isinstance(subject, str):
        subject = x509.Name.from_rfc4514_string(subject)
    draft = x509.CertificateSigningRequestBuilder().subject_name(subject)
    if extension:
        draft = draft.add_extension(extension, critical=False)
    signed = draft.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def badly_signed():
    der = x509.load_pem_x509_csr(pem("CN=fleetnz")).public_bytes(serialization.Encoding.DER)
    return x509.load_der_x509_csr(der.replace(b"fleetnz", b"fleetns")).public_bytes(
        serialization.Encoding.PEM
    )


def request(content=None, labels=OURS, **changes):
    """A request that deserves approval, but for the changes. None removes a field."""
    spec = {
        "request": base64.b64encode(pem() if content is None else content).decode(),
        "signerName": SIGNER,
        "usages": ["client auth"],
        "expirationSeconds": 3600,
        **changes,
    }
    return {
        "metadata": {"generateName": "test-", "labels": labels},
        "spec": {field: value for field, value in spec.items() if value is not None},
    }


def conditions(cluster, name):
    status = cluster.get(f"{REQUESTS}/{name}")["status"]
    return [(condition["type"], condition["reason"]) for condition in status.get("conditions", [])]


def decide(cluster, name, outcome):
    """As `kubectl certificate approve` or `deny`."""
    patch = {"status": {"conditions": [{"type": outcome, "status": "True", "reason": "ByHand"}]}}
    path = f"{REQUESTS}/{name}/approval"
    answer = cluster.plane.request("PATCH", path, patch, content_type="application/merge-patch+json")
    assert answer.status == 200, answer.body


@contextmanager
def running(worker):
    """Runs an Identity or an Approver."""
    stop = threading.Event()
    thread = threading.Thread(target=worker.run, args=[stop], daemon=True)
    thread.start()
    try:
        yield worker
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join(20)
    assert not thread.is_alive()
