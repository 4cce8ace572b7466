"""Each way of not getting a certificate, on a server where nothing signs."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fleetns._identity.approver import Approver
from fleetns._identity.certificate import Identity, Patience
from fleetns._kube.client import MERGE, ApiError
from fleetns._kube.connect import connect
from fleetns._model.problems import FleetnsError
from tests.support.cluster import eventually
from tests.support.identity import REQUESTER_RULES, REQUESTS, account_with, decide, grant_for, running

HASTY = Patience(for_signature=0.5, first_backoff=0.5)


@pytest.fixture
def pod(cluster):
    yield connect(account_with(cluster, "pod", REQUESTER_RULES))
    cluster.plane.request("DELETE", REQUESTS)


def requests_of(cluster):
    username = grant_for(cluster).username
    return [item for item in cluster.get(REQUESTS)["items"] if item["spec"]["username"] == username]


def approved_request(cluster):
    request = eventually(lambda: requests_of(cluster))[0]
    decide(cluster, request["metadata"]["name"], "Approved")
    return cluster.get(f"{REQUESTS}/{request['metadata']['name']}")


def set_status(cluster, request, **status):
    path = f"{REQUESTS}/{request['metadata']['name']}/status"
    answer = cluster.plane.request("PATCH", path, {"status": status}, content_type=MERGE)
    assert answer.status == 200, answer.body


def assert_says_so_and_asks_again(cluster, identity, words):
    eventually(lambda: words in identity.trouble)
    eventually(lambda: len({request["spec"]["request"] for request in requests_of(cluster)}) > 1)
    assert not identity.issued.is_set()


def test_until_then_nothing_is_sent_even_from_an_administrators_pod(cluster, pod, tmp_path):
    identity = Identity(connect(cluster.plane.kubeconfig), "fleetns", tmp_path, HASTY)
    path = f"/api/v1/namespaces/{cluster.unique('never')}"
    with running(identity):
        eventually(lambda: "is not approved" in identity.trouble)
        with pytest.raises(ApiError):
            identity.kube.request("GET", path)
    assert path not in {event["requestURI"] for event in cluster.plane.audit()}


def test_denied(cluster, pod, tmp_path):
    approver = Approver(connect(cluster.plane.kubeconfig), grant_for(cluster, "someone-else"))
    with running(approver), running(Identity(pod, "fleetns", tmp_path, HASTY)) as identity:
        words = "was denied: the subject is 'CN=fleetns', not exactly CN=someone-else"
        assert_says_so_and_asks_again(cluster, identity, words)


def test_approved_but_never_signed(cluster, pod, tmp_path):
    with running(Identity(pod, "fleetns", tmp_path, HASTY)) as identity:
        approved_request(cluster)
        assert_says_so_and_asks_again(cluster, identity, "approved but not signed")


def test_failed(cluster, pod, tmp_path):
    with running(Identity(pod, "fleetns", tmp_path)) as identity:
        request = approved_request(cluster)
        failed = {"type": "Failed", "status": "True", "message": "the signer is out of ink"}
        set_status(cluster, request, conditions=[*request["status"]["conditions"], failed])
        assert_says_so_and_asks_again(cluster, identity, "could not be signed: the signer is out of ink")


def test_deleted(cluster, pod, tmp_path):
    with running(Identity(pod, "fleetns", tmp_path, HASTY)) as identity:
        [first] = eventually(lambda: requests_of(cluster))
        cluster.delete(f"{REQUESTS}/{first['metadata']['name']}")
        eventually(lambda: "was deleted" in identity.trouble)
        assert eventually(lambda: requests_of(cluster)) != [first]


@pytest.mark.parametrize(
    ("subject", "minutes", "words"),
    [
        ("CN=fleetns", 10, "does not accept the certificate"),
        ("CN=fleetns", -1, "had expired when it arrived"),
        ("CN=fleetns,O=admins", 10, "is not for the key and user"),
    ],
)
def test_a_certificate_that_is_no_good(cluster, pod, tmp_path, subject, minutes, words):
    with running(Identity(pod, "fleetns", tmp_path)) as identity:
        request, now = approved_request(cluster), datetime.now(UTC)
        certificate = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=an untrusted signer"),
            subject_name=x509.Name.from_rfc4514_string(subject),
            public_key=x509.load_pem_x509_csr(base64.b64decode(request["spec"]["request"])).public_key(),
            serial_number=1,
            not_valid_before=now - timedelta(minutes=5),
            not_valid_after=now + timedelta(minutes=minutes),
        ).sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
        encoded = base64.b64encode(certificate.public_bytes(serialization.Encoding.PEM)).decode()
        set_status(cluster, request, certificate=encoded)
        assert_says_so_and_asks_again(cluster, identity, words)
    assert not list(tmp_path.iterdir())


def test_the_pauses_double_up_to_a_limit(cluster, tmp_path):
    class Stop(list):
        wait = list.append

        def is_set(self):
            return len(self) == 7

    identity = Identity(
        connect(account_with(cluster, "pod", [REQUESTER_RULES[0] | {"verbs": ["get"]}])), "fleetns", tmp_path
    )
    identity.run(pauses := Stop())
    assert pauses == pytest.approx([0.9 * pause for pause in (1, 2, 4, 8, 15, 15, 15)], rel=0.12)
    assert 'cannot create resource "certificatesigningrequests"' in identity.trouble


def test_a_system_user_is_never_asked_for(pod, tmp_path):
    with pytest.raises(FleetnsError, match="starts with `system:`"):
        Identity(pod, "system:kube-controller-manager", tmp_path)
