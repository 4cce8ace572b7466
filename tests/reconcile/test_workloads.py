"""A stricter level names, or waits for, the workloads that it would refuse later. On the real server."""

import json
from collections import Counter

import pytest
import yaml

import fleetns
from fleetns._reconcile.workloads import MOST_ONE_BY_ONE
from fleetns.testing import ControlPlane
from tests.support.cluster import RBAC, Cluster, eventually
from tests.support.controllers import CONTROLLERS, PLURALS, PRIVILEGED, SAFE, controller, lists, pod_spec
from tests.support.proxy import Drop, Refusal
from tests.support.scene import ENFORCE, Scene, impersonated, settings
from tests.support.scene import fleetns as command

VERSION = f"{ENFORCE}-version"
PROBED = {"livenessProbe": {"tcpSocket": {"host": "127.0.0.1", "port": 80}}}
"""Refused from v1.34."""


@pytest.fixture
def hold(scene):
    """The options that turn holdOnViolations on."""
    scene.configure(settings(podSecurity={"holdOnViolations": True}))
    return {"config": [scene.config]}


@pytest.fixture
def ns(scene, cluster):
    """It has a privileged CronJob with no pod, and is to be restricted."""
    name = cluster.namespace()
    cluster.apply(controller("CronJob", name, "nightly", pod_spec(PRIVILEGED)))
    scene.repo.bundle("app", name, {ENFORCE: "restricted", "a": "1"})
    return name


def refused(result):
    return list(dict.fromkeys(f"{each.kind}/{each.name}" for each in result.violations))


def said(result, reason):
    return [warning for warning in result.warnings if warning.reason == reason]


def as_account(scene, cluster, *rules):
    """Options for an identity that may run fleetns and patch any namespace, and has these rules besides."""
    user = cluster.account(name := cluster.unique("runner"), "*")
    own = {"apiGroups": ["", "coordination.k8s.io", "fleetns.io"], "verbs": ["*"]}
    resources = [
        "namespaces",
        "serviceaccounts",
        "configmaps",
        "events",
        "namespacebundles",
        "namespacerepos",
    ]
    cluster.grant(user, {**own, "resources": resources, "verbs": ["get", "create", "update", "list"]}, *rules)
    return user, {
        **scene.options(),
        "kubeconfig": cluster.plane.kubeconfig_for(cluster.agent_namespace, name),
    }


def test_a_privileged_cronjob_with_no_pod_holds_restricted_until_it_is_mended(cluster, ns, sync, diff, hold):
    result = sync(**hold)
    assert cluster.labels(ns) == {"a": "1"}
    ((reason, message),) = ((each.reason, each.message) for each in result.pending)
    assert (
        reason == "PodsViolate" and "CronJob/nightly (container main: securityContext.privileged" in message
    )
    assert ("privileged", "main", "securityContext.privileged") in {
        (each.check, each.container, each.field) for each in result.violations
    }
    preview = diff(**hold)
    assert (preview.changes, preview.pending, preview.violations) == ((), result.pending, result.violations)

    cluster.apply(controller("CronJob", ns, "nightly", pod_spec(SAFE)))
    result = sync(**hold)
    assert (result.pending, result.violations, cluster.labels(ns)[ENFORCE]) == ((), (), "restricted")


def test_diff_names_every_kind_with_container_and_field(scene, cluster):
    ns, spec = (
        cluster.namespace(),
        {**pod_spec(SAFE), "initContainers": pod_spec(PRIVILEGED, "init")["containers"]},
    )
    cluster.apply(*(controller(kind, ns, "bad", spec) for kind in CONTROLLERS))
    cluster.apply(*(controller(kind, ns, "good", pod_spec(SAFE)) for kind in CONTROLLERS))
    cluster.privileged_pod(ns, "bare")
    scene.repo.bundle("app", ns, {ENFORCE: "baseline"})
    run = scene.diff(code=1)
    assert run.changes == [("add", ENFORCE, None, "baseline")] and run.json["pending"] == []
    assert {
        (v["namespace"], v["kind"], v["name"], v["container"], v["field"]) for v in run.json["violations"]
    } == {
        (ns, "Pod", "bare", "main", "securityContext.privileged"),
        *((ns, kind, "bad", "init", "securityContext.privileged") for kind in CONTROLLERS),
    }
    assert "ServerWarning" in run.reasons("warnings")
    for output in ("text", "markdown"):
        text = command("diff", scene.repo.path, "--name", scene.repo.name, *scene.where(), "-o", output).out
        assert "StatefulSet/bad would violate baseline:latest" in text
        assert "container init: securityContext.privileged is true, and must be false or unset" in text


def test_what_will_make_no_pod_holds_nothing(scene, cluster, sync, hold):
    ns = cluster.namespace()
    (deployment,) = cluster.apply(controller("Deployment", ns, "web", pod_spec(SAFE)))
    earlier = controller("ReplicaSet", ns, "web-1", pod_spec(PRIVILEGED), owner=deployment)
    cluster.apply(earlier, controller("Job", ns, "once", pod_spec(PRIVILEGED)))
    scene.repo.bundle("app", ns, {ENFORCE: "restricted"})
    assert refused(sync(**hold)) == ["Job/once"]

    now = "2026-01-01T00:00:00Z"
    conditions = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
    status = {"status": {"startTime": now, "completionTime": now, "conditions": conditions}}
    path = f"/apis/batch/v1/namespaces/{ns}/jobs/once/status"
    answer = cluster.plane.request("PATCH", path, status, content_type="application/merge-patch+json")
    assert answer.status == 200, answer.body
    assert refused(sync(**hold)) == [] and cluster.labels(ns) == {ENFORCE: "restricted"}


def test_a_stricter_version_is_judged_as_the_server_would(scene, cluster, sync, hold):
    ns = cluster.namespace()
    # Only from v1.37, which this server does not know.
    sysctls = {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_notsent_lowat", "value": "1"}]}}
    scene.repo.bundle("app", ns, {ENFORCE: "baseline", VERSION: "v1.30"})
    cluster.apply(controller("Deployment", ns, "probed", pod_spec(SAFE, **PROBED)))
    assert refused(sync(**hold)) == []

    cluster.apply(controller("Deployment", ns, "tuned", pod_spec(SAFE) | sysctls))
    for version, expected in (
        ("v1.33", ["tuned"]),
        ("v1.37", ["probed", "tuned"]),
        (None, ["probed", "tuned"]),
    ):
        scene.repo.bundle("app", ns, {ENFORCE: "baseline"} | ({VERSION: version} if version else {}))
        assert [each.name for each in sync(**hold).violations] == expected
        assert cluster.labels(ns) == {ENFORCE: "baseline", VERSION: "v1.30"}


def test_a_pin_is_previewed_and_never_held(scene, cluster, ns, sync, diff):
    pins = [{"namespaces": [ns], "labels": {ENFORCE: "restricted"}}]
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.configure(settings(podSecurity={"holdOnViolations": True}, pins=pins))
    assert refused(diff(config=[scene.config])) == ["CronJob/nightly"]
    sync(config=[scene.config])
    assert cluster.labels(ns)[ENFORCE] == "restricted"


def test_what_a_tenant_wrote_stays_one_short_line_and_many_workloads_are_counted(scene, cluster, diff):
    ns, wild = cluster.namespace(), {**SAFE, "capabilities": {"add": ["A\n\x1b[31m" + "B" * 5000]}}
    cluster.apply(*(controller("Deployment", ns, f"web-{n:02}", pod_spec(wild)) for n in range(12)))
    scene.repo.bundle("app", ns, {ENFORCE: "baseline"})
    *named, rest = said(result := diff(), "WorkloadRefused")
    assert len(result.violations) == 12 and len(named) == 10 and rest.message.startswith("2 more workloads")
    assert all(each.remedy.isprintable() and len(each.remedy) < 500 for each in named)


def exemptions(**exempt):
    kind = {"apiVersion": "pod-security.admission.config.k8s.io/v1", "kind": "PodSecurityConfiguration"}
    return {**kind, "exemptions": exempt}


def test_exempt_namespaces_and_runtime_classes_hold_nothing(scene, cluster, ns, sync):
    other, file = cluster.namespace(), scene.directory / "admission.yaml"
    cluster.apply(controller("Deployment", other, "vm", pod_spec(PRIVILEGED) | {"runtimeClassName": "kata"}))
    scene.repo.bundle("other", other, {ENFORCE: "restricted"})
    scene.configure(settings(podSecurity={"holdOnViolations": True, "admissionConfiguration": str(file)}))
    file.write_text(yaml.safe_dump(exemptions(runtimeClasses=["gvisor"])))
    assert sorted(refused(sync(config=[scene.config]))) == ["CronJob/nightly", "Deployment/vm"]
    file.write_text(yaml.safe_dump(exemptions(namespaces=[ns], runtimeClasses=["kata"])))
    assert refused(sync(config=[scene.config])) == []
    assert cluster.labels(ns)[ENFORCE] == cluster.labels(other)[ENFORCE] == "restricted"


@pytest.mark.long
def test_the_servers_word_that_a_namespace_is_exempt_is_enough(tmp_path):
    plugin = {"name": "PodSecurity", "configuration": exemptions(namespaces=["default"])}
    admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    (tmp_path / "admission.json").write_text(json.dumps({**admission, "plugins": [plugin]}))
    with ControlPlane(apiserver_args=[f"--admission-control-config-file={tmp_path}/admission.json"]) as plane:
        scene = Scene(cluster := Cluster(plane), tmp_path)
        for name in ("default", "kube-public"):
            cluster.apply(controller("CronJob", name, "nightly", pod_spec(PRIVILEGED)))
            scene.repo.bundle(name, name, {ENFORCE: "baseline"})
        run = scene.sync(*scene.configure(settings(podSecurity={"holdOnViolations": True})))
        assert [each["namespace"] for each in run.json["violations"]] == ["kube-public"]
        assert (cluster.labels("default"), cluster.labels("kube-public")) == ({ENFORCE: "baseline"}, {})


class TestRights:
    def test_fleetns_lists_as_itself_and_tells_only_an_account_that_may_write(self, scene, cluster, ns, hold):
        cluster.account("owner", [ns])
        cluster.account("stranger")
        scene.repo.bundle("app", ns, {ENFORCE: "restricted"}, serviceAccount="stranger")
        mark = cluster.mark()
        for run in (scene.diff(code=2), scene.sync("--config", scene.config, code=2)):
            assert run.reasons() == ["Forbidden"] and "nightly" not in run.text
        assert lists(cluster, mark) == []

        scene.repo.bundle("own", ns, {ENFORCE: "restricted"}, serviceAccount="owner")
        document = scene.sync("--config", scene.config, code=2).json
        told = (each for part in ("pending", "warnings", "errors") for each in document[part])
        assert {each["bundle"] for each in told if "nightly" in each["message"]} == {f"{scene.repo.name}-own"}
        assert {impersonated(event) for event in lists(cluster, mark)} == {None}

    def test_with_none_it_goes_by_the_dry_run_and_says_so(self, scene, cluster, ns, hold):
        _, options = as_account(scene, cluster)
        cluster.privileged_pod(ns, "legacy")
        for is_held in (True, False):
            result = fleetns.sync(scene.repo.path, name=scene.repo.name, **options, **hold)
            (warning,) = said(result, "NotChecked")
            assert warning.namespace == ns and all(plural in warning.message for plural in PLURALS)
            assert (bool(result.pending), ENFORCE in cluster.labels(ns)) == (is_held, not is_held)
            cluster.delete(f"/api/v1/namespaces/{ns}/pods/legacy?gracePeriodSeconds=0")
            eventually(
                lambda: not fleetns.diff(scene.repo.path, name=scene.repo.name, **options, **hold).pending
            )

    def test_the_kinds_that_it_may_list_still_count(self, scene, cluster, ns, hold):
        _, options = as_account(
            scene, cluster, {"apiGroups": ["batch"], "resources": ["*"], "verbs": ["list"]}
        )
        result = fleetns.sync(scene.repo.path, name=scene.repo.name, **options, **hold)
        (warning,) = said(result, "NotChecked")
        assert "deployments" in warning.message and "jobs" not in warning.message
        assert refused(result) == ["CronJob/nightly"] and ENFORCE not in cluster.labels(ns)


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("/statefulsets", Refusal(500)),
        ("/pods", Drop.REQUEST),
        ("/jobs", Refusal(404)),
        ("/version", Refusal(503)),
    ],
)
def test_a_list_that_fails_lets_no_level_through(scene, cluster, proxy, sync, diff, hold, path, fault):
    ns, proxy.meddle = cluster.namespace(), lambda exchange: fault if exchange.path.endswith(path) else None
    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "a": "1"})
    preview = diff()
    assert len(preview.changes) == 2 and said(preview, "NotChecked")
    (wait,) = sync(**hold).pending
    assert "could not be listed" in wait.message and cluster.labels(ns) == {"a": "1"}
    proxy.meddle = lambda _: None
    assert not sync(**hold).pending and cluster.labels(ns)[ENFORCE] == "restricted"


class TestCost:
    def test_nothing_is_listed_unless_enforcement_tightens(self, scene, cluster, ns, sync, diff, hold):
        mark = cluster.mark()
        sync()  # Nothing waits for the answer, and nobody is shown it.
        for labels in (
            {ENFORCE: "restricted", "b": "1", "pod-security.kubernetes.io/warn": "restricted"},
            {ENFORCE: "baseline", VERSION: "v1.30"},
            {ENFORCE: "privileged", VERSION: "latest"},
        ):
            scene.repo.bundle("app", ns, labels)
            diff(**hold), sync(**hold)
            assert cluster.labels(ns) == labels
        scene.repo.bundle("new", cluster.unique("ns"), {ENFORCE: "restricted"})
        assert diff(create_namespaces=True).created and sync(create_namespaces=True, **hold).created
        assert lists(cluster, mark) == []

    def test_many_namespaces_share_one_list_of_each_kind(self, scene, cluster, proxy, ns, diff, sync, hold):
        others = [cluster.namespace() for _ in range(MOST_ONE_BY_ONE)]
        for name in others:
            scene.repo.bundle(name, name, {ENFORCE: "baseline"})
        cluster.apply(controller("CronJob", cluster.namespace(), "unconcerned", pod_spec(PRIVILEGED)))
        cluster.apply(controller("CronJob", others[0], "passes-baseline", pod_spec({})))

        def asked(mark):
            first_pages = (each for each in lists(cluster, mark) if "continue=" not in each["requestURI"])
            return Counter(event["objectRef"].get("namespace") for event in first_pages)

        mark = cluster.mark()
        assert refused(diff()) == ["CronJob/nightly"]
        assert asked(mark) == {None: len(PLURALS)}

        # A Role in one namespace is found without a refusal for each kind in all the others.
        user, options = as_account(scene, cluster)
        about = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "reader", "namespace": ns}}
        rule = {"apiGroups": ["*"], "resources": ["cronjobs"], "verbs": ["list"]}
        binding = {
            "roleRef": {"kind": "Role", "name": "reader"},
            "subjects": [{"kind": "User", "name": user}],
        }
        cluster.apply({**about, "kind": "Role", "rules": [rule]}, {**about, "kind": "RoleBinding", **binding})
        path = f"/apis/batch/v1/namespaces/{ns}/cronjobs"
        eventually(lambda: cluster.plane.request("GET", path, user=user).status == 200)
        mark = cluster.mark()
        result = fleetns.diff(scene.repo.path, name=scene.repo.name, **options)
        assert refused(result) == ["CronJob/nightly"]
        assert asked(mark) == {None: len(PLURALS), ns: len(PLURALS)}
        assert {each.namespace for each in said(result, "NotChecked")} == {ns, None}
        assert len(said(result, "NotChecked")) == 2

        # Where that cannot be asked either, each namespace is tried.
        refusals = ("/apis/batch/v1/cronjobs", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews")
        proxy.meddle = lambda exchange: Refusal(403) if exchange.path in refusals else None
        assert refused(result := diff()) == ["CronJob/nightly"] and not said(result, "NotChecked")

        proxy.meddle = lambda exchange: Refusal(500) if exchange.path == refusals[0] else None
        assert len(sync(**hold).pending) == 1 + len(others)
