"""`audit` of a real server, on which the real controllers make the ReplicaSets and pods."""

import csv
import io
import json
import socket
import subprocess

import pytest
import yaml

import fleetns as library
from fleetns.testing import ControlPlane, find_program
from tests.support.cluster import Cluster, eventually
from tests.support.proxy import Refusal, serve_proxy
from tests.support.scene import ENFORCE, fleetns, settings
from tests.support.workloads import API_VERSIONS, container, controlled_by, template, workload

PLURALS = {kind: f"{kind.lower()}s" for kind in API_VERSIONS}
OPEN = {ENFORCE: "privileged"}
ADMISSION = {
    "apiVersion": "pod-security.admission.config.k8s.io/v1",
    "kind": "PodSecurityConfiguration",
    "defaults": {"enforce": "baseline"},
    "exemptions": {"namespaces": ["exempt"], "runtimeClasses": ["sandboxed"]},
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    directory = tmp_path_factory.mktemp("config")
    plugins = [{"name": "PodSecurity", "configuration": ADMISSION}]
    admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    (directory / "admission.yaml").write_text(yaml.safe_dump({**admission, "plugins": plugins}))
    given = settings(podSecurity={"admissionConfiguration": "admission.yaml"})
    (directory / "settings.yaml").write_text(yaml.safe_dump(given))
    return directory / "settings.yaml"


@pytest.fixture(scope="module")
def plane(config):
    flag = f"--admission-control-config-file={config.with_name('admission.yaml')}"
    with ControlPlane(apiserver_args=[flag], controllers=["deployment", "replicaset"]) as running:
        yield running


def audit(plane, *args, code, kubeconfig=None):
    return fleetns("audit", "--kubeconfig", kubeconfig or plane.kubeconfig, *args, code=code)


def audited(plane, namespace, **options):
    (found,) = library.audit(namespace=namespace, kubeconfig=plane.kubeconfig, **options).namespaces
    return found


def verdicts(namespace):
    return {str(each): each.strictest for each in namespace.workloads}


def pods_in(cluster, namespace):
    return cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"]


@pytest.fixture
def as_user(plane, tmp_path):
    """Gives the kubeconfig of a new service account, with a token of its own."""
    cluster = Cluster(plane)

    def make(*rules, namespace=None):
        name = cluster.unique("auditor")
        user = cluster.account(name)
        if namespace:
            metadata, rbac = {"name": name, "namespace": namespace}, "rbac.authorization.k8s.io"
            role = {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": list(rules)}
            binding = {"roleRef": {"apiGroup": rbac, "kind": "Role", "name": name}}
            binding["subjects"] = [{"apiGroup": rbac, "kind": "User", "name": user}]
            cluster.apply(
                role, {"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata, **binding}
            )
            eventually(
                lambda: plane.request("GET", f"/api/v1/namespaces/{namespace}", user=user).status == 200
            )
        else:
            cluster.grant(user, *rules)
        path = f"/api/v1/namespaces/{cluster.agent_namespace}/serviceaccounts/{name}/token"
        document = json.loads(plane.kubeconfig.read_text())
        document["users"][0]["user"] = {"token": plane.request("POST", path, {}).body["status"]["token"]}
        (tmp_path / name).write_text(json.dumps(document))
        return user, tmp_path / name

    return make


def may(*verbs, but=None):
    resources = [each for each in (*PLURALS.values(), "namespaces") if each != but]
    return {"apiGroups": ["", "apps", "batch"], "resources": resources, "verbs": list(verbs)}


def test_every_kind_counts_though_it_has_no_pod_and_list_is_the_only_right(plane, cluster, as_user):
    homes = {kind: cluster.namespace(labels=OPEN) for kind in API_VERSIONS}
    for kind, ns in homes.items():
        idle = {"replicas": 0} if kind in ("Deployment", "ReplicaSet") else {}
        pod = template(initContainers=[container("setup", "privileged")])
        cluster.apply(workload(kind, "idle", pod, ns, **idle), workload("Pod", "clean", template(), ns))
    user, kubeconfig = as_user(may("list"))
    mark = cluster.mark()
    found = audit(plane, "-o", "json", code=None, kubeconfig=kubeconfig).json
    by_name = {each["namespace"]: each for each in found["namespaces"]}
    for kind, ns in homes.items():
        assert (by_name[ns]["enforce"], by_name[ns]["strictest"]) == ("privileged", "privileged")
        workloads = {each["name"]: each for each in by_name[ns]["workloads"]}
        assert workloads["clean"] == {
            "kind": "Pod",
            "name": "clean",
            "strictest": "restricted",
            "violations": [],
        }
        first = workloads["idle"]["violations"][0]
        assert (workloads["idle"]["kind"], len(workloads)) == (kind, 2)
        assert (first["level"], first["check"], first["container"]) == ("baseline", "privileged", "setup")
        assert (first["field"], first["detail"]) == (
            "securityContext.privileged",
            "is true, and must be false or unset",
        )
    asked = {e["verb"] for e in plane.audit()[mark:] if e["user"]["username"] == user and "objectRef" in e}
    assert asked <= {"list"} and not found["errors"]


def test_pods_are_judged_one_by_one_and_shown_once_under_their_owner(plane, cluster):
    ns = cluster.namespace(labels=OPEN)
    cluster.apply(workload("Deployment", "web", template("baseline"), ns, replicas=3))
    eventually(lambda: len(pods_in(cluster, ns)) == 3)
    text = audit(plane, "-n", ns, code=0).out
    assert text.splitlines()[1].split() == [
        ns,
        "privileged",
        "baseline",
        *["from", "restricted", "by", "Deployment/web"],
    ]
    assert (
        text.count("container main: securityContext.allowPrivilegeEscalation is unset, and must be false")
        == 1
    )

    debugged = pods_in(cluster, ns)[0]["metadata"]["name"]
    patch = {"spec": {"ephemeralContainers": [container("debugger", "privileged")]}}
    path = f"/api/v1/namespaces/{ns}/pods/{debugged}/ephemeralcontainers"
    assert plane.request("PATCH", path, patch, content_type="application/merge-patch+json").status == 200
    found = audited(plane, ns)
    assert verdicts(found) == {"Deployment/web": "privileged"}
    (worst,) = (each for each in found.workloads[0].violations if each.level == "baseline")
    assert (worst.container, worst.found_in) == ("debugger", f"Pod/{debugged}")


def test_owners_of_other_kinds_are_named_and_a_static_pod_stands_for_itself(plane, cluster):
    ns = cluster.namespace(labels=OPEN)
    (cron,) = cluster.apply(workload("CronJob", "nightly", template(), ns))
    (job,) = cluster.apply(controlled_by(cron, workload("Job", "nightly-1", template(), ns)))
    rollout, node = (
        {"apiVersion": version, "kind": kind, "metadata": {"name": "one", "uid": "1"}}
        for version, kind in (("argoproj.io/v1alpha1", "Rollout"), ("v1", "Node"))
    )
    cluster.apply(
        controlled_by(job, workload("Pod", "nightly-1-a", template("baseline"), ns)),
        controlled_by(rollout, workload("ReplicaSet", "one-1", template("privileged"), ns, replicas=0)),
        controlled_by(node, workload("Pod", "etcd", template(), ns)),
    )
    expected = {"CronJob/nightly": "baseline", "Pod/etcd": "restricted", "Rollout/one": "privileged"}
    assert verdicts(audited(plane, ns)) == expected


def test_a_mended_deployment_passes_and_its_earlier_revision_is_a_warning(plane, cluster):
    ns, strategy = cluster.namespace(labels=OPEN), {"type": "Recreate"}
    for level in ("privileged", "restricted"):
        cluster.apply(workload("Deployment", "web", template(level), ns, strategy=strategy))
        eventually(
            lambda level=level: (
                [p["spec"]["containers"][0]["securityContext"] for p in pods_in(cluster, ns)]
                == [container(level=level)["securityContext"]]
            )
        )
    result = library.audit(namespace=ns, level="restricted", kubeconfig=plane.kubeconfig)
    assert verdicts(result.namespaces[0]) == {"Deployment/web": "restricted"} and result.namespaces[0].passes
    assert [(each.reason, each.namespace) for each in result.warnings] == [("RollbackRefused", ns)]


def test_it_goes_by_the_namespaces_level_and_version_as_the_server_does(plane, cluster):
    probing = template(
        containers=[{**container(), "livenessProbe": {"tcpSocket": {"port": 1, "host": "db"}}}]
    )
    for version, passes in (("v1.33", True), ("v1.34", False), ("v1.99", False), ("latest", False)):
        ns = cluster.namespace(labels={ENFORCE: "baseline", f"{ENFORCE}-version": version})
        cluster.apply(workload("CronJob", "probing", probing, ns))
        found, path = audited(plane, ns), f"/api/v1/namespaces/{ns}/pods"
        admitted = plane.request("POST", path, workload("Pod", "p", probing), params={"dryRun": "All"})
        assert (found.passes, admitted.status == 201) == (passes, passes)
        assert found.version == ("v1.33" if passes else "v1.34")
    assert "FAILS baseline: CronJob/probing" in audit(plane, "-n", ns, code=1).out
    audit(plane, "-n", ns, "--version", "v1.33", code=0)
    assert (
        "is judged as v1.34"
        in audit(plane, "-n", ns, "--version", "v1.36", "--level", "privileged", code=0).err
    )


def test_the_clusters_defaults_and_exemptions_count_where_they_are_given(plane, cluster, config):
    plain, sandboxed = cluster.namespace(), cluster.namespace()
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "exempt"}},
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "sandboxed"},
            "handler": "a",
        },
    )
    pods = dict.fromkeys((plain, "exempt"), template("privileged"))
    pods[sandboxed] = template("privileged", runtimeClassName="sandboxed")
    for ns, pod in pods.items():
        cluster.apply(workload("CronJob", "job", pod, ns))
        found = audited(plane, ns, config=[config])
        assert (found.enforce, found.exempt, found.passes) == ("baseline", ns == "exempt", ns != plain)
        answer = plane.request("POST", f"/api/v1/namespaces/{ns}/pods", workload("Pod", "p", pod))
        assert answer.status == (201 if found.passes else 403), answer.body
    assert audited(plane, plain).enforce == "privileged"


@pytest.mark.parametrize("kind", ["CronJob", "Pod"])
def test_a_kind_that_may_not_be_listed_never_counts_as_clean(plane, cluster, as_user, kind):
    ns = cluster.namespace(labels={ENFORCE: "restricted"})
    cluster.apply(workload("StatefulSet", "db", template(), ns))
    _, kubeconfig = as_user(may("list", but=PLURALS[kind]))
    run = audit(plane, "-n", ns, "-o", "json", code=2, kubeconfig=kubeconfig)
    (found,) = run.json["namespaces"]
    assert (found["strictest"], found["passes"], len(found["workloads"])) == (None, None, 1)
    assert run.reasons() == ["Forbidden"] and f"no {kind} was checked" in run.err
    assert "unknown" in audit(plane, "-n", ns, code=2, kubeconfig=kubeconfig).out.splitlines()[1]


def test_a_tenant_can_audit_the_one_namespace_that_they_can_see(plane, cluster, as_user):
    ns = cluster.namespace(labels=OPEN)
    cluster.apply(workload("Pod", "mine", template("baseline"), ns))
    _, kubeconfig = as_user(may("get", "list"), namespace=ns)
    assert "Pod/mine" in audit(plane, "-n", ns, code=0, kubeconfig=kubeconfig).out
    assert "--namespace" in audit(plane, code=2, kubeconfig=kubeconfig).err
    assert "there is no namespace typo" in audit(plane, "-n", "typo", code=2).err


def test_it_reads_every_page_and_a_list_that_breaks_off_gives_no_verdict(plane, cluster, tmp_path):
    ns = cluster.namespace(labels=OPEN)
    for number in range(201):
        pod = workload("Pod", f"pod-{number:03}", template("privileged" if number == 200 else "restricted"))
        assert plane.request("POST", f"/api/v1/namespaces/{ns}/pods", pod).status == 201
    with serve_proxy(plane) as proxy:
        proxied, continued = proxy.kubeconfig(plane.kubeconfig, tmp_path / "proxied"), []
        proxy.meddle = lambda exchange: continued.append(exchange) if "continue" in exchange.query else None
        (found,) = library.audit(namespace=ns, kubeconfig=proxied).namespaces
        assert (found.strictest, len(found.workloads), len(continued)) == ("privileged", 201, 1)
        proxy.meddle = lambda exchange: Refusal(410) if "continue" in exchange.query else None
        assert audit(plane, "-n", ns, code=2, kubeconfig=proxied).out == ""


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_kubectls_export_gets_the_verdict_of_the_cluster_itself(plane, cluster, form):
    ns = cluster.namespace(labels={**OPEN, f"{ENFORCE}-version": "v1.31"})
    pod = template("baseline", hostNetwork=True, volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}])
    pod["metadata"]["annotations"] = {"note": "é \u2028 <b>\n\tx"}
    cluster.apply(*(workload(kind, kind.lower(), pod, ns) for kind in API_VERSIONS))
    eventually(lambda: len(pods_in(cluster, ns)) == 3)
    command = [find_program("kubectl"), "--kubeconfig", plane.kubeconfig, "get", "-n", ns, "-o", form]
    exports = [subprocess.check_output([*command, *what]) for what in (["all"], ["namespace", ns])]
    offline = library.audit(files=[io.BytesIO(each) for each in exports])

    def placeless(namespace):
        return [(w.kind, w.name, [str(each) for each in w.violations]) for w in namespace.workloads]

    assert not offline.errors and [each.version for each in offline.namespaces] == ["v1.31"]
    assert (
        placeless(offline.namespaces[0]) == placeless(audited(plane, ns))
        and len(placeless(audited(plane, ns))) == 8
    )


def test_many_contexts_have_a_row_each_and_a_dead_one_hides_no_other(plane, cluster, tmp_path):
    ns = cluster.namespace(labels={ENFORCE: "baseline"})
    cluster.apply(workload("CronJob", "nightly", template("privileged"), ns))
    document = json.loads(plane.kubeconfig.read_text())
    with socket.create_server(("127.0.0.1", 0)) as closed:
        down = {
            **document["clusters"][0]["cluster"],
            "server": f"https://127.0.0.1:{closed.getsockname()[1]}",
        }
    document["clusters"].append({"name": "down", "cluster": down})
    clusters = {"=down": "down", "prod-1": "sandbox", "prod-2": "sandbox"}
    document["contexts"] = [
        {"name": n, "context": {"cluster": c, "user": "admin"}} for n, c in clusters.items()
    ]
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(document))

    def run(glob, *args, code):
        return audit(plane, "-n", ns, "--contexts", glob, *args, code=code, kubeconfig=kubeconfig)

    text = run("*", code=2).out
    assert [line.split()[:2] for line in text.splitlines()[1:4]] == [
        ["=down", "?"],
        ["prod-1", "no"],
        ["prod-2", "no"],
    ]
    assert f"{ns} on prod-1, prod-2, to pass baseline:" in text and text.count("CronJob/nightly") == 1
    rows = run("*", "-o", "json", code=2).json["clusters"]
    assert [(each["reachable"], len(each["namespaces"])) for each in rows] == [
        (False, 0),
        (True, 1),
        (True, 1),
    ]
    table = list(csv.DictReader(io.StringIO(run("*", "-o", "csv", code=2).out)))
    assert [(r["context"], r["passes"], r["blockedBy"]) for r in table[:2]] == [
        ("'=down", "", ""),
        ("prod-1", "false", "CronJob/nightly"),
    ]
    assert "cannot reach" in table[0]["error"]
    assert "| `prod-2` | `no` |" in run("prod-*", "-o", "markdown", code=1).out
