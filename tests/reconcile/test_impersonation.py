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


def test_many_accounts_share_proofs_but_one_that_weakens_a_level_needs_its_own(scene, cluster, proxy, diff):
    home = cluster.agent_namespace
    accounts = [f"team-{number}" for number in range(200)]
    users = [cluster.account(account) for account in accounts]
    rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["patch"]}
    role = cluster.grant(users[0], rule)
    binding = cluster.get(f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{role}")
    subjects = [{"kind": "Group", "name": f"system:serviceaccounts:{home}"}]
    cluster.apply({**binding, "metadata": {"name": role}, "subjects": subjects})
    for account in accounts:
        scene.repo.bundle(account, cluster.namespace("a"), {"a": "1"}, serviceAccount=account)
    last = cluster.namespace("z", labels={ENFORCE: "restricted"})
    cluster.account("powerless")
    scene.repo.bundle("last", last, {ENFORCE: "privileged"}, serviceAccount="powerless")

    proxy.meddle = dropping("powerless")
    result = diff()
    assert [(error.reason, error.namespace) for error in result.errors] == [("NotImpersonated", last)]
    assert len(result.changes) == 200
    assert sum(map(is_review, proxy.exchanges)) < 120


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
