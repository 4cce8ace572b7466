"""Nothing is written as an account until the server has said that it sees that account."""

import time

import pytest
from kubernetes.client import ApiClient

import fleetns
from fleetns._kube.client import MERGE, ApiError
from fleetns._kube.connect import connect
from tests.support.cluster import eventually
from tests.support.proxy import Refusal
from tests.support.scene import ENFORCE, impersonated


def dropping(*accounts):
    """A proxy's meddling: it drops impersonation for these accounts, or for all."""

    def meddle(exchange):
        if not accounts or exchange.headers.get("impersonate-user", "").rpartition(":")[2] in accounts:
            exchange.headers.pop("impersonate-user", None)

    return meddle


def adding_a_group(exchange):
    if "impersonate-user" in exchange.headers:
        exchange.headers["impersonate-group"] = "system:masters"


def is_review(exchange):
    return exchange.path.endswith("/selfsubjectreviews")


def refusing_reviews(status):
    return lambda exchange: Refusal(status) if is_review(exchange) else None


def patches(cluster, since):
    """The namespaces that the audit log has a patch of, dry runs included."""
    return [
        event["objectRef"]["name"]
        for event in cluster.plane.audit()[since:]
        if (event["verb"], event["user"]["username"]) == ("patch", "admin")
        and event["objectRef"]["resource"] == "namespaces"
    ]


@pytest.mark.parametrize(
    ("meddle", "reason", "says"),
    [
        (dropping(), "NotImpersonated", "arrives as admin"),
        (adding_a_group, "NotImpersonated", "system:masters"),
        (refusing_reviews(403), "NotImpersonated", "403"),
        (refusing_reviews(404), "NotImpersonated", "404"),
        (refusing_reviews(503), "ProgressingWithRetry", "503"),
    ],
    ids=["dropped", "a group added", "review forbidden", "review not served", "review unavailable"],
)
def test_without_proof_nothing_is_written_or_tried(scene, cluster, proxy, sync, diff, meddle, reason, says):
    ns = cluster.namespace()
    cluster.account("team", ns)
    scene.repo.bundle("app", ns, {ENFORCE: "restricted"}, serviceAccount="team")
    assert not sync().errors

    scene.repo.bundle("app", ns, {ENFORCE: "privileged"}, serviceAccount="team")
    proxy.meddle, mark = meddle, cluster.mark()
    for result in (diff(), sync(), fleetns.release(scene.repo.name, **scene.options())):
        (error,) = result.errors
        assert (error.reason, error.bundle) == (reason, f"{scene.repo.name}-app")
        assert says in error.message and not result.changes and not result.notes
        assert reason != "NotImpersonated" or ("impersonation" in error.message and error.remedy)
    assert patches(cluster, mark) == []
    assert cluster.labels(ns) == {ENFORCE: "restricted"}


def test_an_account_that_is_dropped_does_not_pass_on_anothers_proof(scene, cluster, proxy):
    names = {account: cluster.namespace() for account in ("first", "powerless", "third")}
    for account, ns in names.items():
        cluster.account(account, () if account == "powerless" else ns)
        scene.repo.bundle(account, ns, {"a": "1"}, serviceAccount=account)
    proxy.meddle, mark = dropping("powerless"), cluster.mark()
    assert scene.sync(code=2).reasons() == ["NotImpersonated"]
    assert sorted(map(impersonated, cluster.writes(mark))) == ["first", "third"]


def test_later_writes_share_a_proof_but_one_that_weakens_a_level_needs_its_own(scene, cluster, proxy):
    ns = cluster.namespace()
    for account in "abz":
        cluster.account(account, ns)

    def push(value, level):
        for account, labels in (("a", {"a": value}), ("b", {"b": value}), ("z", {ENFORCE: level})):
            scene.repo.bundle(account, ns, labels, serviceAccount=account)
        scene.repo.commit()

    def proven():
        return [each.headers.get("impersonate-user", "z")[-1] for each in filter(is_review, proxy.exchanges)]

    push("1", "restricted")
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo(pollingInterval="200ms")))
    eventually(lambda: ENFORCE in cluster.labels(ns))
    assert set(proven()) == set("abz")

    time.sleep(2)  # The life of a proof.
    proxy.exchanges.clear()
    proxy.meddle = dropping("z")
    push("2", "privileged")
    eventually(lambda: "NotImpersonated" in sidecar.log)
    assert proven()[:2] == ["a", "z"]
    assert cluster.labels(ns) == {"a": "2", "b": "2", ENFORCE: "restricted"}


def test_a_sidecar_notices_that_the_proxy_has_changed_and_that_it_is_mended(scene, cluster, proxy):
    namespaces = [cluster.namespace() for _ in range(20)]
    cluster.account("fleet-default", "*")
    for ns in namespaces:
        scene.repo.bundle(ns, ns, {"a": "1"})
    scene.repo.commit()
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo()))
    eventually(lambda: sidecar.metric('fleetns_changes_total{action="add"}') == 20)
    assert 1 <= sum(map(is_review, proxy.exchanges)) <= 3

    proxy.meddle = dropping()
    time.sleep(2)  # The life of a proof.
    mark = cluster.mark()
    cluster.edit(namespaces[0], {"a": "drifted"})
    eventually(lambda: "NotImpersonated" in sidecar.log)
    assert patches(cluster, mark) == []
    proxy.meddle = lambda _: None
    eventually(lambda: cluster.labels(namespaces[0]) == {"a": "1"})


def test_a_proof_does_not_outlast_the_credentials(scene, cluster, plane, proxy):
    ns = cluster.namespace()
    user, kube = cluster.account("team", ns), connect(plane.kubeconfig)
    kube.request("PATCH", f"/api/v1/namespaces/{ns}", {}, content_type=MERGE, as_user=user)
    proxy.meddle, mark = dropping(), cluster.mark()
    kube.switch(ApiClient(connect(scene.options()["kubeconfig"]).configuration))
    with pytest.raises(ApiError, match="impersonation does not work"):
        kube.request("PATCH", f"/api/v1/namespaces/{ns}", {}, content_type=MERGE, as_user=user)
    assert patches(cluster, mark) == []
