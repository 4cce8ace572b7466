"""The approver on a real server, with no more rights than the manual gives it."""

import pytest
from cryptography import x509

from fleetns._identity.approver import Approver
from fleetns._kube.connect import connect
from tests.support.cluster import Cluster, eventually
from tests.support.identity import (
    APPROVER_RULES,
    REQUESTER_RULES,
    REQUESTS,
    account_with,
    badly_signed,
    conditions,
    decide,
    grant_for,
    pem,
    request,
    rule,
    running,
)

OTHER_SIGNER = "example.com/other"


class Scene(Cluster):
    def __init__(self, plane):
        super().__init__(plane)
        self.granted = grant_for(self)
        self.pod = connect(account_with(self, "pod", REQUESTER_RULES))

    def approver(self, rules=APPROVER_RULES):
        return running(Approver(connect(account_with(self, self.unique("approver"), rules)), self.granted))

    def file(self, *content, **changes):
        return self.pod.request("POST", REQUESTS, request(*content, **changes)).body["metadata"]["name"]

    def decision(self, name):
        return eventually(lambda: conditions(self, name))

    def events(self, name):
        found = self.get(f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name}")
        return [(event["type"], event["reason"], event["message"]) for event in found["items"]]

    def assert_denied(self, name, reason):
        assert self.decision(name) == [("Denied", reason)]
        message = self.get(f"{REQUESTS}/{name}")["status"]["conditions"][0]["message"]
        assert eventually(lambda: self.events(name)) == [("Warning", "Denied", message)]


@pytest.fixture(scope="module")
def scene(plane):
    yield Scene(plane)
    plane.request("DELETE", REQUESTS)


@pytest.fixture(scope="class")
def approver(scene):
    with scene.approver():
        yield


@pytest.mark.usefixtures("approver")
class TestDecisions:
    def test_a_request_as_expected_is_approved(self, scene):
        name = scene.file()
        assert scene.decision(name) == [("Approved", "AsExpected")]
        message = f"{scene.granted.username} may become the user fleetns"
        assert eventually(lambda: scene.events(name)) == [("Normal", "Approved", message)]

    @pytest.mark.parametrize(
        ("reason", "changes"),
        [
            ("WrongUsages", {"usages": ["client auth", "server auth"]}),
            ("WrongUsages", {"usages": ["digital signature"]}),
            ("WrongLifetime", {"expirationSeconds": 86401}),
            ("WrongLifetime", {"expirationSeconds": None}),
            ("Unparsable", {"content": pem() + pem("CN=admin")}),
            ("WrongSubject", {"content": pem("CN=admin")}),
            ("WrongSubject", {"content": pem("CN=fleetns,O=platform-admins")}),
            ("WrongSubject", {"content": pem("CN=admin,CN=fleetns")}),
            (
                "Extensions",
                {"content": pem(extension=x509.SubjectAlternativeName([x509.DNSName("a.example")]))},
            ),
            ("Extensions", {"content": pem(extension=x509.BasicConstraints(ca=True, path_length=None))}),
        ],
    )
    def test_what_is_asked_for(self, scene, reason, changes):
        scene.assert_denied(scene.file(**changes), reason)

    def test_the_requesters_own_name(self, scene):
        scene.assert_denied(scene.file(pem(f"CN={scene.granted.username}")), "OwnName")

    def test_another_account(self, scene):
        neighbour = connect(account_with(scene, "neighbour", REQUESTER_RULES))
        claiming = request(username=scene.granted.username, groups=sorted(scene.granted.groups))
        name = neighbour.request("POST", REQUESTS, claiming).body["metadata"]["name"]
        scene.assert_denied(name, "WrongRequester")

    def test_the_right_name_with_other_groups(self, scene):
        filed = scene.plane.request(
            "POST", REQUESTS, request(), user=scene.granted.username, headers={"Impersonate-Group": "tenants"}
        )
        scene.assert_denied(filed.body["metadata"]["name"], "WrongGroups")

    @pytest.mark.parametrize("content", [badly_signed(), b"not a request"], ids=["signature", "garbage"])
    def test_the_server_itself_refuses(self, scene, content):
        assert scene.plane.request("POST", REQUESTS, request(content)).status == 422

    def test_another_signers_request_stays_pending_for_want_of_the_right_to_deny(self, scene):
        name = scene.file(signerName=OTHER_SIGNER)
        [(kind, reason, message)] = eventually(lambda: scene.events(name))
        assert (kind, reason, conditions(scene, name)) == ("Warning", "LeftPending", [])
        assert OTHER_SIGNER in message


def test_another_signers_request_is_denied_given_the_right(scene):
    with scene.approver([*APPROVER_RULES, rule("signers", "approve", resourceNames=[OTHER_SIGNER])]):
        scene.assert_denied(scene.file(signerName=OTHER_SIGNER), "WrongSigner")


def test_it_catches_up_and_leaves_foreign_and_decided_requests_alone(scene):
    foreign, approved, denied = scene.file(labels={}), scene.file(pem("CN=admin")), scene.file()
    decide(scene, approved, "Approved")
    decide(scene, denied, "Denied")
    waiting, mark = scene.file(), scene.mark()
    with scene.approver():
        assert scene.decision(waiting) == [("Approved", "AsExpected")]
        scene.decision(scene.file())  # The queue is in order, so all of the above have had their turn.
    touched = {event["objectRef"].get("name") for event in scene.writes(mark, "certificatesigningrequests")}
    assert touched & {foreign, approved, denied, waiting} == {waiting}


def test_two_replicas_decide_once(scene):
    with scene.approver(), scene.approver():
        names = [scene.file() for _ in range(10)]
        eventually(lambda: all(scene.events(name) for name in names))
    assert all(conditions(scene, name) == [("Approved", "AsExpected")] for name in names)


def test_a_refused_decision_is_tried_again(scene, caplog):
    kubeconfig = account_with(scene, "late", APPROVER_RULES[:2])
    with running(Approver(connect(kubeconfig), scene.granted)):
        name = scene.file()
        eventually(lambda: f"cannot decide on {name}" in caplog.text)
        scene.grant(scene.account("late"), *APPROVER_RULES[2:])
        assert scene.decision(name) == [("Approved", "AsExpected")]
