"""What the API server would not let through, or only in many small variations."""

import random
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from fleetns._identity.decision import decide
from fleetns._identity.grant import Grant
from fleetns._model.problems import FleetnsError
from tests.support.identity import badly_signed, pem, request

TERMS = Grant("fleet/agent", "fleetns")
GROUPS = ["system:serviceaccounts", "system:serviceaccounts:fleet", "system:authenticated"]


def filed(content=None, **changes):
    return request(content, **{"username": "system:serviceaccount:fleet:agent", "groups": GROUPS, **changes})


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"expirationSeconds": 86400},
        {"usages": ["key encipherment", "digital signature", "client auth"]},
        {"groups": GROUPS[::-1]},
        {"content": pem().replace(b"\n", b"\r\n")},
    ],
)
def test_approved(changes):
    assert decide(filed(**changes), TERMS).approved


@pytest.mark.parametrize(
    ("reason", "changes"),
    [
        ("Unparsable", {"content": b""}),
        ("Unparsable", {"content": b"not a request"}),
        ("Unparsable", {"content": b"a preamble\n" + pem()}),
        ("BadSignature", {"content": badly_signed()}),
        ("WrongRequester", {"username": None}),
        ("WrongRequester", {"username": "system:serviceaccount:fleet:agent2"}),
        ("WrongGroups", {"groups": None}),
        ("WrongGroups", {"groups": GROUPS[1:]}),
        ("WrongUsages", {"usages": None}),
        ("WrongSubject", {"content": pem(x509.Name([]))}),
        ("WrongSubject", {"content": pem("CN=Fleetns")}),
        ("WrongSubject", {"content": pem("CN=fleetns,CN=fleetns")}),
        ("WrongSubject", {"content": pem("CN=fleetns+O=system:masters")}),
        ("WrongSubject", {"content": pem("O=fleetns")}),
        ("WrongSubject", {"content": pem("CN=fleetns,1.3.6.1.4.1.57683.2=a-uid")}),
    ],
)
def test_denied(reason, changes):
    decision = decide(filed(**changes), TERMS)
    assert (decision.approved, decision.reason) == (False, reason)


@pytest.mark.parametrize("labels", [{}, {"app.kubernetes.io/name": "other"}])
def test_no_opinion_on_the_requests_of_others(labels):
    assert decide(filed(labels=labels), TERMS) is None


@pytest.mark.parametrize("outcome", ["Approved", "Denied", "Failed"])
def test_no_opinion_on_what_is_decided(outcome):
    assert decide(filed() | {"status": {"conditions": [{"type": outcome}]}}, TERMS) is None


def test_a_damaged_request_is_denied_and_never_raises():
    rng = random.Random(1)
    der = x509.load_pem_x509_csr(pem()).public_bytes(Encoding.DER)
    signed = x509.load_der_x509_csr(der).tbs_certrequest_bytes

    def approved(data):
        text = ssl.DER_cert_to_PEM_cert(bytes(data)).replace("CERTIFICATE", "CERTIFICATE REQUEST")
        return decide(filed(text.encode()), TERMS).approved

    assert approved(der)
    for _ in range(500):
        damaged = bytearray(der)
        damaged[der.index(signed) + rng.randrange(len(signed))] ^= rng.randrange(1, 256)
        assert not approved(damaged)


def test_a_message_quotes_the_requester_as_one_short_line():
    message = decide(filed(username="eve\n\x1b[2J" + "x" * 10_000), TERMS).message
    assert message.isprintable()
    assert len(message) < 300


@pytest.mark.parametrize(
    "user", ["system:admin", "system:node:a", "", " fleetns", "a\nb", "é" * 33, "\udcff"]
)
def test_a_user_that_must_not_or_cannot_have_a_certificate(user):
    with pytest.raises(FleetnsError, match="Choose a name"):
        Grant("fleet/agent", user)


@pytest.mark.parametrize("requester", ["agent", "a/b/c", "/b", "a/", "a:b", "A/b", "a/b\n"])
def test_a_requester_that_is_no_account(requester):
    with pytest.raises(FleetnsError, match="NAMESPACE/ACCOUNT"):
        Grant(requester, "fleetns")
