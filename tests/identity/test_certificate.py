"""From request to renewal, with a real kube-controller-manager signing short certificates."""

import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetns._identity.approver import Approver
from fleetns._identity.certificate import Identity, Patience
from fleetns._kube.client import MERGE, ApiError
from fleetns._kube.connect import connect
from fleetns._kube.watch import Mirror
from fleetns.testing import ControlPlane
from tests.support.cluster import Cluster, eventually
from tests.support.identity import APPROVER_RULES, REQUESTER_RULES, account_with, grant_for, running

NAMESPACES = {"apiGroups": [""], "resources": ["namespaces"]}


@pytest.fixture(scope="module")
def signing_plane():
    with ControlPlane(controllers=["csrsigning"], controller_args=["--cluster-signing-duration=6s"]) as plane:
        yield plane


@pytest.fixture
def cluster(signing_plane):
    return Cluster(signing_plane)


@pytest.fixture
def user(cluster):
    return cluster.unique("fleetns")


@pytest.fixture
def identity(cluster, user, tmp_path):
    pod = connect(account_with(cluster, "pod", REQUESTER_RULES))
    return Identity(pod, user, tmp_path, Patience(first_backoff=0.2))


@pytest.fixture
def approver(cluster, user):
    kubeconfig = account_with(cluster, "approver", APPROVER_RULES)
    return lambda: running(Approver(connect(kubeconfig), grant_for(cluster, user)))


def label(kube, ns, value, **options):
    patch = {"metadata": {"labels": {"step": str(value)}}}
    kube.request("PATCH", f"/api/v1/namespaces/{ns}", patch, content_type=MERGE, **options)


def test_the_new_user_writes_as_the_tenant_and_the_pod_only_asks(cluster, user, identity, approver, tmp_path):
    ns = cluster.namespace()
    tenant = cluster.account("tenant", may_patch=[ns])
    cluster.grant(user, {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]})
    with approver(), running(identity):
        assert identity.issued.wait(30), identity.trouble
        assert identity.trouble is None
        label(identity.kube, ns, "one", as_user=tenant)

    assert cluster.labels(ns) == {"step": "one"}
    [write] = [event for event in cluster.writes() if event["objectRef"]["name"] == ns]
    assert (write["user"]["username"], write["user"]["groups"]) == (user, ["system:authenticated"])
    assert write["impersonatedUser"]["username"] == tenant
    by_pod = [e for e in cluster.plane.audit() if e["user"].get("username") == grant_for(cluster).username]
    assert {(e["verb"], e["objectRef"]["resource"]) for e in by_pod} == {
        ("create", "certificatesigningrequests"),
        ("get", "certificatesigningrequests"),
    }
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}
    identity.close()
    assert not list(tmp_path.iterdir())


def test_renewal_fails_no_write_and_misses_no_event(cluster, user, identity, approver, tmp_path):
    ns = cluster.namespace()
    cluster.grant(user, {**NAMESPACES, "verbs": ["patch", "list", "watch"]})
    mirror = Mirror(
        identity.kube,
        "/api/v1/namespaces",
        lambda obj: obj["metadata"]["labels"].get("step"),
        params={"fieldSelector": f"metadata.name={ns}"},
    )
    seen, written = [], []

    def certificates_used():
        writes = (event for event in cluster.writes() if event["user"]["username"] == user)
        return {event["user"]["extra"]["authentication.kubernetes.io/credential-id"][0] for event in writes}

    with approver(), running(identity), ThreadPoolExecutor(1) as background:
        assert identity.issued.wait(30), identity.trouble
        background.submit(mirror.follow, lambda name, old, new: new and seen.append(new))
        try:
            eventually(lambda: mirror.listed_at)
            first_has_expired = time.monotonic() + 7
            while time.monotonic() < first_has_expired or len(certificates_used()) < 3:
                written.append(str(len(written)))
                label(identity.kube, ns, written[-1])
                assert identity.trouble is None
                time.sleep(0.02)
            eventually(lambda: seen == written)
        finally:
            mirror.close()
    assert len(list(tmp_path.iterdir())) == 2


def test_an_expired_certificate_is_trouble_until_the_approver_is_back(cluster, identity, approver):
    with running(identity):
        with approver():
            assert identity.issued.wait(30), identity.trouble
        eventually(lambda: "has expired" in (identity.trouble or ""))
        assert "Check that `fleetns approver` is running" in identity.trouble
        with pytest.raises(ApiError) as refusal:
            identity.kube.request("GET", "/api")
        assert refusal.value.status == 401
        with approver():
            eventually(lambda: identity.trouble is None)
            assert identity.kube.get("/api")["versions"] == ["v1"]


def test_a_scratch_that_cannot_be_written_is_named(identity, approver, tmp_path):
    tmp_path.rmdir()
    tmp_path.touch()
    with approver(), running(identity):
        eventually(lambda: f"cannot keep the key in {tmp_path}" in identity.trouble)
    tmp_path.unlink()
