"""A namespace is born with its keys."""

import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest
import urllib3

import fleetns
from fleetns._sidecar import births, rights, runtime
from tests.support.cluster import Cluster, eventually
from tests.support.gitservers import serve_http
from tests.support.rancher import PROJECT, on_projects, serve_rancher_webhook
from tests.support.scene import ENFORCE, Scene, changes_in, settings
from tests.support.shield_webhook import Certificates, webhook_installed

RESTRICTED = {ENFORCE: "restricted"}
APPLY = "application/apply-patch+yaml"


class Stage:
    """Replicas that run with the chart's rights, and a repo that they fetch only when they are asked to."""

    def __init__(self, scene, remote, stack):
        self.scene, self.cluster, self.repo, self.remote = scene, scene.cluster, scene.repo, remote
        self._stack = stack
        cluster = self.cluster
        self.creator = cluster.account("fleet-agent", may_patch="*", may_create=True)
        cluster.account("fleet-default", may_patch="*")
        cluster.account("powerful", may_patch="*")
        self.options = scene.options() | {"kubeconfig": self._own_kubeconfig(), "config": [scene.config]}
        self.certificates = Certificates(scene.directory / "tls")
        self.repo.bundle("first", cluster.namespace(), {"a": "1"})
        self.repo.commit()
        pins = [{"namespaces": [f"pinned-{self.repo.name}-*"], "labels": RESTRICTED}]
        scene.configure(self.repo.git_repo(repo=remote.url, disablePolling=True), settings(pins=pins))

    def replica(self, **more):
        serving = {"shield_listen": "127.0.0.1:0", "shield_certs": self.certificates.directory}
        agent = self._stack.enter_context(fleetns.Agent(**self.options | serving | more))
        assert agent.wait_until_ready(30)
        return agent

    def answer_with(self, agent):
        self.url = f"https://127.0.0.1:{agent.shield_address[1]}/shield"
        self._stack.enter_context(webhook_installed(self.cluster, self.url, self.certificates))

    def declare(self, labels, annotations=None, **more):
        """Commits a bundle for a namespace that does not exist, and which it is named after."""
        name = self.cluster.unique("ns")
        self.repo.bundle(name, name, labels, annotations, **more)
        self.repo.commit()
        return name

    def create(self, name, labels=None, user=None):
        """As Helm 4 does. Returns the labels in the server's answer."""
        metadata = {"name": name, "labels": {"name": name, **(labels or {})}}
        answer = self.cluster.plane.request(
            "PATCH",
            f"/api/v1/namespaces/{name}",
            {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
            content_type=APPLY,
            params={"fieldManager": "fleetagent"},
            user=user or self.creator,
        )
        assert answer.status == 201, answer.body
        self.born = answer.body["metadata"]
        return {key: value for key, value in self.born["labels"].items() if value != name}

    def forge(self, names, user=None, **metadata):
        """Returns whether each was answered with a patch."""
        context = ssl.create_default_context(cadata=self.certificates.authority.cert_pem.bytes().decode())
        who = {"username": user or self.creator}

        def send(name):
            review = {"uid": "1", "operation": "CREATE", "userInfo": who}
            body = json.dumps({"request": review | {"object": {"metadata": {"name": name, **metadata}}}})
            return "patch" in client.request("POST", self.url, body=body).json()["response"]

        with urllib3.PoolManager(ssl_context=context, maxsize=30) as client, ThreadPoolExecutor(30) as pool:
            return list(pool.map(send, names))

    def _own_kubeconfig(self):
        cluster, home = self.cluster, self.cluster.agent_namespace
        user = cluster.account("fleetns", may_patch="*")
        rancher = {"resources": ["validatingwebhookconfigurations"], "resourceNames": ["rancher.cattle.io"]}
        accounts = ["fleet-default", "tenant", "owner", "visitor"]
        cluster.grant(
            user,
            {"apiGroups": [""], "resources": ["namespaces", "serviceaccounts"], "verbs": ["list", "watch"]},
            {"apiGroups": ["admissionregistration.k8s.io"], "verbs": ["get"], **rancher},
            {
                "apiGroups": ["authorization.k8s.io"],
                "resources": ["subjectaccessreviews"],
                "verbs": ["create"],
            },
            {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]}
            | {"resourceNames": accounts},
        )
        rbac, metadata = "rbac.authorization.k8s.io", {"name": "fleetns", "namespace": home}
        kinds = ["configmaps", "events", "leases", "namespacebundles", "namespacerepos", "namespacesummaries"]
        rules = [
            {"apiGroups": ["*"], "resources": [*kinds, "*/status"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]},
        ]
        cluster.apply(
            {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": rules},
            {"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata}
            | {"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "fleetns"}}
            | {"subjects": [{"kind": "User", "name": user}]},
        )
        path = f"/api/v1/namespaces/{home}/configmaps"
        eventually(lambda: cluster.plane.request("GET", path, user=user).status == 200)
        return cluster.plane.kubeconfig_for(home, "fleetns")


@contextmanager
def staged(plane, directory):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(runtime, "DRAIN_SECONDS", 0)
        patch.setattr(births, "_BETWEEN_REFRESHES", 0.2)
        scene = stack.enter_context(closing(Scene(Cluster(plane), directory)))
        yield Stage(scene, stack.enter_context(serve_http(scene.repo)), stack)


@pytest.fixture(scope="module")
def stage(plane, tmp_path_factory):
    """A standby answers, so the leader learns of each commit only from a namespace's birth."""
    with staged(plane, tmp_path_factory.mktemp("births")) as stage:
        stage.leader = stage.replica()
        eventually(stage.scene.ledger)
        stage.answer_with(stage.replica())
        yield stage


@pytest.fixture
def alone(plane, tmp_path):
    with staged(plane, tmp_path) as stage:
        yield stage


def is_recorded(stage, name):
    return any(name in text for shard in stage.scene.ledger() for text in shard["data"].values())


def test_no_pod_gets_in_ahead_of_the_level_and_the_keys_need_no_write(stage):
    cluster = stage.cluster
    name = stage.declare(RESTRICTED | {"team": "a"}, {"note": "x"})
    assert stage.create(name) == RESTRICTED | {"team": "a"}
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        cluster.privileged_pod(name, "early")
    assert cluster.annotations(name) == {"note": "x"}
    assert cluster.owners(name, ENFORCE) == cluster.owners(name, "note") == {stage.repo.manager(name)}
    assert cluster.owners(name, "name") == {"fleetagent"}
    eventually(lambda: is_recorded(stage, name))
    assert cluster.get(f"/api/v1/namespaces/{name}")["metadata"] == stage.born


def test_a_plain_creation_gets_them_too_and_a_weaker_manifest_loses(stage):
    name = stage.declare(RESTRICTED)
    body = {"metadata": {"name": name, "labels": {ENFORCE: "baseline", "chart": "1"}}}
    options = {"user": stage.creator, "headers": {"User-Agent": "fleetagent"}}
    answer = stage.cluster.plane.request("POST", "/api/v1/namespaces", body, **options)
    assert answer.body["metadata"]["labels"].items() >= {**RESTRICTED, "chart": "1"}.items()
    assert stage.cluster.owners(name, ENFORCE) == {stage.repo.manager(name)}
    assert stage.cluster.owners(name, "chart") == {"fleetagent"}


def test_a_leader_with_an_older_commit_does_not_undo_them(stage):
    cluster, (old, new) = stage.cluster, (stage.cluster.namespace(), stage.cluster.unique("ns"))
    stage.repo.bundle("moving", old, RESTRICTED)
    stage.repo.commit()
    stage.leader._runtime.source.refresh()
    eventually(lambda: cluster.labels(old) == RESTRICTED)
    stage.repo.bundle("moving", new, RESTRICTED)
    stage.repo.commit()
    assert stage.create(new) == RESTRICTED
    eventually(lambda: is_recorded(stage, new) and cluster.labels(old) == {})
    assert cluster.get(f"/api/v1/namespaces/{new}")["metadata"] == stage.born


def test_only_an_account_that_fleetns_could_write_as_has_its_keys_added(stage):
    cluster = stage.cluster
    own, other = (stage.declare(RESTRICTED, serviceAccount="tenant") for _ in range(2))
    unimpersonable, missing = (stage.declare(RESTRICTED, serviceAccount=each) for each in ("powerful", "x"))
    stage.repo.bundle("sharer", other, {"shared": "1"})
    stage.repo.commit()
    cluster.account("tenant", may_patch=[own])
    assert [stage.create(name) for name in (own, other, unimpersonable, missing)] == [
        RESTRICTED,
        {"shared": "1"},
        {},
        {},
    ]


def test_an_old_namespace_is_shielded_from_the_commit_that_brings_its_first_key(stage):
    cluster, rewrite = stage.cluster, {"metadata": {"labels": {ENFORCE: None, "team": "a"}}}
    options = {"user": stage.creator, "content_type": "application/merge-patch+json"}
    adopted, other = (cluster.namespace(labels=RESTRICTED) for _ in range(2))
    stage.repo.bundle("adopting", adopted, {"team": "a"})
    stage.repo.commit()
    for name in (adopted, other):
        assert cluster.plane.request("PATCH", f"/api/v1/namespaces/{name}", rewrite, **options).status == 200
    assert (cluster.labels(adopted).get(ENFORCE), cluster.labels(other)) == ("restricted", {"team": "a"})


def test_a_namespace_is_shielded_from_a_fleet_that_still_deploys_its_last_key(stage):
    cluster, rewrite = stage.cluster, {"metadata": {"labels": {ENFORCE: None, "team": "a"}}}
    name, options = cluster.namespace(labels=RESTRICTED), {"content_type": "application/merge-patch+json"}
    for labels in ({"team": "a"}, {}):
        stage.repo.bundle("leaving", name, labels)
        stage.repo.commit()
        stage.leader._runtime.source.refresh()
        eventually(lambda labels=labels: cluster.labels(name) == RESTRICTED | labels)
    stage.forge(["unknown"])  # The standby catches up.
    answer = cluster.plane.request(
        "PATCH", f"/api/v1/namespaces/{name}", rewrite, user=stage.creator, **options
    )
    assert (answer.status, cluster.labels(name)) == (200, RESTRICTED)


def test_a_pin_needs_no_bundle(stage):
    assert stage.create(f"pinned-{stage.repo.name}-a") == RESTRICTED
    assert stage.cluster.owners(stage.born["name"], ENFORCE) == {"fleetns-pins"}


def test_under_rancher_a_key_is_added_only_if_it_would_be_allowed(stage, monkeypatch):
    cluster, keys = stage.cluster, (RESTRICTED | {"team": "a"}, {PROJECT: "c-1:p-1"})
    visitor, owner = (cluster.account(name, "*", may_create=True) for name in ("visitor", "owner"))
    cluster.grant(owner, on_projects("updatepsa", "manage-namespaces", names=["p-1"]))
    cluster.grant(visitor, on_projects("updatepsa"))

    def born(account, creator):
        labels = stage.create(stage.declare(*keys, serviceAccount=account), user=creator)
        return sorted([*labels, *stage.born.get("annotations", ())])

    monkeypatch.setattr(rights, "GOOD_FOR_SECONDS", 0)
    with serve_rancher_webhook(cluster.plane):
        eventually(lambda: not stage.forge([stage.declare(RESTRICTED)])[0])  # It has noticed Rancher.
        assert born("owner", owner) == [PROJECT, ENFORCE, "team"]
        assert born("visitor", visitor) == [ENFORCE, "team"]
        assert born("owner", stage.creator) == ["team"]
        assert born("fleet-default", owner) == []  # A creator's rights are not lent to a bundle.


def test_forged_reviews_change_nothing_and_share_their_work(stage):
    cluster, declared = stage.cluster, [stage.declare(RESTRICTED) for _ in range(3)]
    assert stage.forge(declared) == [True] * 3
    pinned = [f"pinned-{stage.repo.name}-{number}" for number in range(45)]
    unknown = [f"unknown-{number}" for number in range(45)]
    mark, requests, began = cluster.mark(), len(stage.remote.requests), time.monotonic()
    assert stage.forge([*declared * 30, *pinned, *unknown]) == [True] * 135 + [False] * 45
    seconds = time.monotonic() - began
    events = [each for each in cluster.plane.audit()[mark:] if each["requestURI"].endswith("accessreviews")]
    assert len(events) <= 2 * (1 + seconds / rights.GOOD_FOR_SECONDS)
    looks = [each for each in stage.remote.requests[requests:] if each.method == "GET"]
    assert 1 <= len(looks) <= 1 + seconds / births._BETWEEN_REFRESHES
    assert {each["objectRef"]["name"] for each in cluster.writes(mark)}.isdisjoint([*declared, *pinned])
    assert not any(is_recorded(stage, name) for name in (*declared, pinned[0]))


def test_odd_reviews_get_nothing(stage):
    name = stage.declare(RESTRICTED)
    assert stage.forge([name], managedFields=[{"manager": "x"}]) == [True]
    assert stage.forge([name], managedFields=[{}] * 9) == [False]
    assert stage.forge([name], annotations={"large": "x" * 70_000}) == [False]
    assert stage.forge(["", f"pinned-{stage.repo.name}-\n"]) == [False, False]
    assert stage.forge([name], user="system:serviceaccount:elsewhere:x") == [False]


def test_a_replica_that_cannot_fetch_adds_nothing_until_it_can(stage, monkeypatch):
    monkeypatch.setattr(births, "WAIT_SECONDS", 0.5)
    first, second = (stage.declare(RESTRICTED) for _ in range(2))
    eventually(lambda: stage.forge([first])[0])
    stage.remote.down = True
    try:
        eventually(lambda: not stage.forge(["unknown", first])[1])
        assert stage.create(first) == {}
    finally:
        stage.remote.down = False
    monkeypatch.undo()
    assert stage.create(second) == RESTRICTED


def test_a_key_that_leaves_git_before_any_leader_has_seen_it_is_pruned(alone):
    lease = {"holderIdentity": "another", "leaseDurationSeconds": 3600}
    metadata = {"name": "fleetns", "namespace": alone.cluster.agent_namespace}
    alone.cluster.apply(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": lease}
    )
    alone.answer_with(alone.replica())
    name = alone.declare(RESTRICTED | {"team": "a"})
    assert alone.create(name) == RESTRICTED | {"team": "a"}
    alone.repo.bundle(name, name, {"team": "a"})
    alone.repo.commit()
    assert alone.scene.ledger() == []
    assert (ENFORCE, "restricted", None) in changes_in(fleetns.sync(**alone.options))
    assert alone.cluster.labels(name) == {"name": name, "team": "a"}


def test_a_dry_run_adds_nothing(alone):
    name = alone.declare(RESTRICTED)
    alone.answer_with(alone.replica(dry_run=True))
    assert alone.create(name) == {}
