"""The installed command on a real server: each finding, and its absence once its remedy is applied."""

import base64
import json
import re
import shlex
import subprocess

import pytest
import yaml

from fleetns.testing import ControlPlane, find_program
from tests.reconcile.test_impersonation import dropping
from tests.support.chart import install_chart, may, render_chart
from tests.support.cluster import RBAC, Cluster, eventually
from tests.support.identity import REQUESTS, decide, request
from tests.support.policies import GROUP, remove_policies, wait_for_policies
from tests.support.proxy import serve_proxy
from tests.support.scene import ENFORCE, ROOT, fleet_object, fleetns, install_crds, settings

AUDIT = "pod-security.kubernetes.io/audit"
BASELINE_BY_DEFAULT = {
    "apiVersion": "pod-security.admission.config.k8s.io/v1",
    "kind": "PodSecurityConfiguration",
    "defaults": {"enforce": "baseline"},
}


@pytest.fixture(scope="module")
def plane():
    """One of its own: doctor looks at every namespace, and so would see what other tests leave."""
    with ControlPlane() as running:
        yield running


class Visit:
    """One run of doctor, which must write nothing."""

    def __init__(self, cluster, *args, kubeconfig=None, beside_sidecar=False):
        self.cluster = cluster
        where = ["--kubeconfig", kubeconfig or cluster.plane.kubeconfig]
        mark = cluster.mark()
        run = fleetns("doctor", *args, *where, "--agent-namespace", cluster.agent_namespace, "-o", "json")
        assert run.code != 2, run.err
        self.json, self.code = run.json, run.code
        self.requests = [
            e for e in cluster.plane.audit()[mark:] if e["user"]["username"] != "system:apiserver"
        ]
        assert self.requests
        assert beside_sidecar or cluster.writes(mark, resource=None) == []
        assert self.code == bool(self.json["findings"])
        assert all(finding["remedy"] for finding in self.json["findings"])
        assert not self.checks("passed") & (self.checks("findings") | self.checks("unchecked"))

    def checks(self, kind):
        return {remark["check"] for remark in self.json[kind]}

    def of(self, *checks, kind="findings"):
        return [remark for remark in self.json[kind] if remark["check"] in checks]

    def reasons(self, *checks, kind="findings"):
        return [remark["reason"] for remark in self.of(*checks, kind=kind)]

    def rules(self, *checks):
        """Who lacks which rule, and where."""
        for finding in self.of(*checks):
            if finding["reason"] == "Forbidden":
                who = re.match(r"(?:service account|user) (\S+)", finding["message"])[1]
                user = f"system:serviceaccount:{who.replace('/', ':')}" if "/" in who else who
                where, rule = re.search(
                    r"Role(?: in (\S+))? with this rule: (.*)", finding["remedy"]
                ).groups()
                yield user, where, json.loads(rule)

    def grant(self, *checks):
        for user, namespace, rule in self.rules(*checks):
            kind = "Role" if namespace else "ClusterRole"
            metadata = {"name": self.cluster.unique("fix"), **({"namespace": namespace} if namespace else {})}
            common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
            binding = {
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
                "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
            }
            self.cluster.apply(
                {**common, "kind": kind, "rules": [rule]}, {**common, "kind": f"{kind}Binding", **binding}
            )
            where = {"group": rule["apiGroups"][0], "name": rule.get("resourceNames", [""])[0]}
            asked = (self.cluster, user, rule["verbs"][0], rule["resources"][0])
            eventually(lambda a=asked, w=where, n=namespace: may(*a, **w, namespace=n or ""))

    def follow(self, check):
        """Runs the command that the check's first remedy ends in."""
        command = re.search(r"(?:[Rr]un|it): ((?:fleetns|kubectl) .*)", self.of(check)[0]["remedy"])[1]
        piped = None
        for program, *args in map(shlex.split, command.split(" | ")):
            if program == "fleetns":
                piped = fleetns(*args, code=0).out
            else:
                kubectl = [find_program("kubectl"), "--kubeconfig", self.cluster.plane.kubeconfig, *args]
                subprocess.run(kubectl, input=piped, text=True, check=True)
        wait_for_policies(self.cluster, list(yaml.safe_load_all(piped or "")))


def fleet_agent(cluster, tag="v0.16.1", kind="Deployment"):
    workload = yaml.safe_load((ROOT / "tests/deploy/fleet-agent.yaml").read_text())
    workload["metadata"]["namespace"] = cluster.agent_namespace
    workload["spec"]["template"]["spec"]["containers"][0]["image"] += f":{tag}"
    return cluster.apply({**workload, "kind": kind})[0]


def merge(cluster, path, patch):
    answer = cluster.plane.request("PATCH", path, patch, content_type="application/merge-patch+json")
    assert answer.status == 200, answer.body


def test_a_healthy_install_passes_as_administrator_and_in_its_pod(cluster, scene):
    namespace = cluster.namespace()
    values = {
        "settings": {
            "podSecurity": {"floor": "baseline"},
            "pins": [{"namespaces": ["kube-system"], "labels": {ENFORCE: "privileged"}}],
        },
        "admissionConfiguration": BASELINE_BY_DEFAULT,
        "guard": {"enabled": True},
        "shield": {"enabled": True},
        "rbac": {"writeAsSelf": False},
    }
    pod = install_chart(cluster, values)
    cluster.account("fleet-default", may_patch=[namespace])
    scene.repo.bundle("web", namespace, {ENFORCE: "restricted"})
    scene.sync()

    visit = Visit(cluster, "--installed")
    assert (visit.json["findings"], visit.json["unchecked"]) == ([], [])
    assert len(visit.checks("passed")) == 11
    assert [note["reason"] for note in visit.json["notes"]] == ["GuardAudits"]
    assert visit.of("accounts", kind="passed")[0]["message"].startswith("1 bundle ")
    assert Visit(cluster).reasons("rights", kind="notes") == ["CallersRights"]

    inside = Visit(cluster, kubeconfig=pod)
    assert inside.code == 0
    assert inside.checks("unchecked") == {"crds", "guard", "shield", "fleet", "deployments"}
    assert {"rights", "accounts", "pod-security"} <= inside.checks("passed")

    config = f"/api/v1/namespaces/{cluster.agent_namespace}/configmaps/fleetns-config"
    merge(
        cluster, config, {"data": {"settings.yaml": yaml.safe_dump(settings(podSecurity={"floor": "low"}))}}
    )
    broken = Visit(cluster)
    assert broken.of("installation")[0]["file"] == "ConfigMap fleetns-config/settings.yaml"
    assert {"floor", "guard"} <= broken.checks("unchecked")


@pytest.mark.parametrize(
    ("source", "more"),
    [
        ({"mode": "fromAgent"}, {"dryRun": True}),
        ({"mode": "fromAgent"}, {"settings": {"podSecurity": {"holdOnViolations": True}}}),
        ({"mode": "fromFleet", "fleetNamespace": "default"}, {}),
    ],
)
def test_the_rights_asked_for_are_those_of_the_chart(cluster, source, more):
    def atoms(namespace, rule):
        return {
            (namespace, rule["apiGroups"][0], resource, verb, name)
            for resource in rule["resources"]
            for verb in rule["verbs"]
            for name in rule.get("resourceNames", [""])
        }

    assert Visit(cluster, "--installed").reasons("installation") == ["NotInstalled"]
    values = {"source": source, "rbac": {"writeAsSelf": False, "impersonate": []}, **more}
    values["shield"] = {"webhook": {"enabled": source["mode"] == "fromAgent"}}
    manifests = render_chart(cluster.agent_namespace, values)
    cluster.apply(*(m for m in manifests if not m["kind"].endswith(("Binding", "WebhookConfiguration"))))
    visit = Visit(cluster, "--installed")
    asked = {atom for _, namespace, rule in visit.rules("rights") for atom in atoms(namespace, rule)}
    roles = [m for m in manifests if m["kind"].endswith("Role")]
    given = {a for m in roles for rule in m["rules"] for a in atoms(m["metadata"].get("namespace"), rule)}
    optional = {"gitcredential", "gitjob-webhook", "known-hosts"}
    assert asked == {atom for atom in given if optional.isdisjoint(atom)}
    visit.grant("rights")
    assert "rights" in Visit(cluster, "--installed").checks("passed")


def test_a_caller_with_no_rights_is_told_what_was_not_checked(cluster):
    cluster.account("nobody")
    visit = Visit(cluster, kubeconfig=cluster.plane.kubeconfig_for(cluster.agent_namespace, "nobody"))
    assert visit.json["passed"] == []
    assert "Forbidden" in visit.reasons("rights")
    assert {"accounts", "pod-security", "floor", "keys", "guard", "shield", "fleet"} <= visit.checks(
        "unchecked"
    )


def test_accounts_pins_and_secrets(cluster, scene):
    install_chart(cluster, {"createNamespaces": True, "rbac": {"writeAsSelf": False}})
    repo, namespace, absent = scene.repo, cluster.namespace(), cluster.unique("absent")
    repo.bundle("own", namespace, {"a": "1"})
    repo.bundle("team", namespace, {"b": "1"}, serviceAccount="team")
    repo.bundle("new", absent, {"c": "1"}, serviceAccount="team")
    repo.bundle("gone", namespace, {"d": "1"}, serviceAccount="gone")
    repo.bundle("bad", namespace, {ENFORCE: "strict"})
    repo.commit()
    team = cluster.account("team")
    pins = [{"namespaces": [namespace], "labels": {"e": "1"}}]
    args = "--installed", *scene.configure(repo.git_repo(webhookSecret="hook"), settings(pins=pins))

    visit = Visit(cluster, *args)
    assert [each["file"] for each in visit.of("bundles")] == ["bad/fleet.yaml"]
    assert visit.reasons("accounts")[:2] == ["AccountMissing", "AccountRequired"]
    # Without the pod's --never-as-self, that bundle would be written.
    as_agent = Visit(cluster, *args[1:]).of("accounts")[1]
    assert (as_agent["reason"], as_agent["names"]) == ("WritesAsAgent", [f"{repo.name}-own"])
    agent = f"system:serviceaccount:{cluster.agent_namespace}:fleetns"
    assert sorted(
        (u, *r["verbs"], r.get("resourceNames")) for u, _, r in visit.rules("rights", "accounts")
    ) == [
        (agent, "get", ["hook"]),
        (agent, "impersonate", ["team"]),
        (agent, "patch", [namespace]),
        (team, "create", None),
        (team, "patch", [absent, namespace]),
    ]

    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "fleet-default"}})
    visit.grant("rights", "accounts")
    cluster.account("fleet-default", may_patch=[namespace])
    repo.remove("gone")
    repo.remove("bad")
    repo.commit()
    assert {"rights", "bundles", "accounts"} <= Visit(cluster, *args).checks("passed")


def test_the_secret_of_a_repo_that_a_mapping_brings(cluster, scene):
    install_chart(cluster, {})
    scene.repo.bundle("app", cluster.namespace(), {"a": "1"})
    scene.repo.commit()
    workspace = {"matchLabels": {"kubernetes.io/metadata.name": "workspace"}}
    config = scene.configure(
        scene.repo.git_repo(webhookSecret="mapped", targets=[{"clusterSelector": {}}]),
        fleet_object("BundleNamespaceMapping", "map", bundleSelector={}, namespaceSelector=workspace),
        fleet_object("Cluster", "east", "workspace"),
    )
    visit = Visit(cluster, "--installed", *config)
    assert visit.of("bundles", kind="passed")[0]["message"] == "1 bundle with keys, in 1 repo"
    assert [(where, rule["resourceNames"]) for _, where, rule in visit.rules("rights")] == [
        ("fleet-default", ["mapped"])
    ]


def test_the_secret_that_a_restriction_gives_by_default(cluster, scene):
    install_chart(cluster, {})
    scene.repo.bundle("app", cluster.namespace(), {"a": "1"})
    scene.repo.commit()
    restriction = fleet_object("GitRepoRestriction", "rules", defaultClientSecretName="given")
    visit = Visit(cluster, "--installed", *scene.configure(scene.repo.git_repo(), restriction))
    assert [rule["resourceNames"] for _, _, rule in visit.rules("rights")] == [["given"]]


def test_a_thousand_bundles_take_few_reviews_and_give_one_finding(cluster, scene):
    for number in range(1000):
        scene.repo.bundle(f"b{number}", f"n{number}", {"a": "1"})
    cluster.account("wide", may_patch="*")
    visit = Visit(cluster, scene.repo.path, "--service-account", "wide")
    assert "accounts" in visit.checks("passed")
    assert len(visit.requests) < 60

    cluster.account("narrow", may_patch=["n7"])
    (finding,) = Visit(cluster, scene.repo.path, "--service-account", "narrow").of("accounts")
    assert set(finding["names"]) == {f"n{number}" for number in range(1000)} - {"n7"}
    assert finding["message"].endswith("and 994 more")


def test_a_role_within_the_namespace_counts(cluster, scene):
    namespace, user = cluster.namespace(), cluster.account("tenant")
    scene.repo.bundle("web", namespace, {"a": "1"}, serviceAccount="tenant")
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "own", "namespace": namespace}}
    group = {"apiGroup": RBAC, "kind": "Group", "name": f"system:serviceaccounts:{cluster.agent_namespace}"}
    role = {"apiGroup": RBAC, "kind": "Role", "name": "own"}
    cluster.apply(
        {
            **common,
            "kind": "Role",
            "rules": [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["patch"]}],
        },
        {**common, "kind": "RoleBinding", "roleRef": role, "subjects": [group]},
    )
    eventually(
        lambda: (
            cluster.plane.request(
                "PATCH",
                f"/api/v1/namespaces/{namespace}",
                {},
                user=user,
                content_type="application/merge-patch+json",
            ).status
            == 200
        )
    )
    assert "accounts" in Visit(cluster, scene.repo.path).checks("passed")


def test_namespaces_below_the_floor_or_misspelt(cluster, scene):
    low, old, exempt, pinned = (cluster.namespace(labels={ENFORCE: "privileged"}) for _ in range(4))
    cluster.edit(old, {ENFORCE: "baseline", f"{ENFORCE}-version": "v1.25"})
    bare = cluster.namespace(labels={f"{ENFORCE}d": "baseline", "pod-security.k8s.io/warn": "baseline"})
    cluster.edit(old, annotations={AUDIT: "baseline"})
    floor = {"floor": "baseline", "floorVersion": "v1.30", "exemptNamespaces": [exempt]}
    pins = [{"namespaces": [pinned], "labels": {ENFORCE: "privileged"}}]
    config = scene.configure(settings(podSecurity=floor, pins=pins))

    def below(visit):
        return {name for each in visit.of("floor") for name in each["names"]} & {
            low,
            old,
            exempt,
            pinned,
            bare,
        }

    visit = Visit(cluster, *config)
    assert below(visit) == {low, old, bare}
    assert sorted(each["names"] for each in visit.of("keys")) == sorted([[bare], [bare], [old]])
    assert f"Did you mean {ENFORCE}?" in json.dumps(visit.of("keys"))

    for name in (low, old, bare):
        cluster.edit(name, {ENFORCE: "baseline", f"{ENFORCE}-version": "v1.30"})
    for _ in range(3):
        visit.follow("keys")
        visit.json["findings"].remove(visit.of("keys")[0])
    visit = Visit(cluster, *config)
    assert not below(visit)
    assert "keys" in visit.checks("passed")
    for name in (exempt, pinned):
        cluster.remove_namespace(name)


def test_the_guard(cluster, scene):
    assert "guard" in Visit(cluster).checks("passed")
    config = scene.configure(settings(podSecurity={"floor": "baseline"}))
    visit = Visit(cluster, *config)
    assert visit.reasons("guard") == ["NoGuard"]
    visit.follow("guard")
    visit = Visit(cluster, *config)
    assert "guard" in visit.checks("passed")
    assert visit.reasons("guard", kind="notes") == ["GuardRefusesHelm"]
    assert Visit(cluster).reasons("guard", kind="unchecked") == ["NoSettings"]

    fleet_agent(cluster)
    scene.configure(settings(podSecurity={"floor": "restricted"}))
    name = f"fleetns-guard.{cluster.agent_namespace}"
    cluster.delete(f"/apis/{GROUP}/v1/validatingadmissionpolicybindings/{name}")
    visit = Visit(cluster, *config, "--identity", "me")
    assert visit.reasons("guard") == [
        "GuardMissesIdentity",
        "GuardUnbound",
        "GuardOutdated",
        "GuardRefusesHelm",
    ]
    visit.follow("guard")
    assert "guard" in Visit(cluster, *config, "--identity", "me", "--create-namespaces").checks("passed")


def register_with_fleet(cluster, **options_by_bundle):
    """This cluster plays the management cluster too."""
    version = {"name": "v1alpha1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"plural": "bundledeployments", "kind": "BundleDeployment"}
    here = cluster.agent_namespace
    data = {"kubeconfig": cluster.plane.kubeconfig.read_bytes(), "deploymentNamespace": here.encode()}
    cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "bundledeployments.fleet.cattle.io"},
            "spec": {
                "group": "fleet.cattle.io",
                "scope": "Namespaced",
                "names": names,
                "versions": [version],
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "fleet-agent", "namespace": here},
            "data": {key: base64.b64encode(value).decode() for key, value in data.items()},
        },
        *(
            fleet_object("BundleDeployment", name, here, spec={"deploymentID": "s-1:1", "options": options})
            for name, options in options_by_bundle.items()
        ),
    )


def test_fleet_and_the_shield(cluster, scene):
    shared, apart = cluster.namespace(), cluster.namespace()
    scene.repo.bundle("web", shared, {"a": "1"})
    scene.sync()
    assert {"shield", "fleet"} <= Visit(cluster).checks("passed")

    fleet_agent(cluster, "v0.11.2", "StatefulSet")
    visit = Visit(cluster)
    assert visit.reasons("fleet", kind="notes") == ["FleetAppliesPodSecurity"]
    assert visit.reasons("shield") == ["NoShield"]
    visit.follow("shield")
    fleet_agent(cluster, "v0.17.0")
    visit = Visit(cluster)
    assert visit.of("shield") == []
    assert visit.reasons("shield", "fleet", kind="unchecked") == ["FleetUnread", "FleetVersionUnknown"]

    register_with_fleet(
        cluster,
        stranger={"defaultNamespace": shared, "namespaceLabels": {"b": "1"}},
        unshielded={"defaultNamespace": apart, "namespaceLabels": {"b": "1"}},
        **{f"{scene.repo.name}-web": {"defaultNamespace": shared, "namespaceLabels": {"a": "older"}}},
    )
    name, root = f"fleetns-shield.{cluster.agent_namespace}", f"/apis/{GROUP}/v1beta1/mutatingadmission"
    merge(cluster, f"{root}policies/{name}", {"spec": {"failurePolicy": "Fail"}})
    visit = Visit(cluster)
    assert visit.reasons("shield") == ["ShieldOutdated", "ShieldLeavesUnlabelled"]
    assert visit.of("shield")[1]["names"] == ["stranger"]
    cluster.delete(f"{root}policybindings/{name}")
    visit = Visit(cluster)
    assert visit.reasons("shield") == ["ShieldUnbound"]
    visit.follow("shield")
    scene.repo.bundle("other", shared, {"b": "1"}, name="stranger")
    scene.sync()
    assert "shield" in Visit(cluster).checks("passed")


def test_the_pod_is_found_where_it_was_injected(cluster):
    values = {"placement": "injected", "identity": {"enabled": True}, "approver": {"enabled": True}}
    install_chart(cluster, values)
    template = fleet_agent(cluster)["spec"]["template"]
    assert Visit(cluster, "--installed").reasons("installation") == ["NotInstalled"]
    metadata = {**template["metadata"], "name": "fleet-agent-0"}
    pods = f"/api/v1/namespaces/{cluster.agent_namespace}/pods"
    assert cluster.plane.request("POST", pods, {**template, "metadata": metadata}).status == 201
    assert {"rights", "identity"} <= Visit(cluster, "--installed").checks("passed")
    remove_policies(cluster, render_chart(cluster.agent_namespace, values))


def test_the_identity(cluster):
    here, user = cluster.agent_namespace, cluster.unique("user")
    values = {"identity": {"enabled": True, "user": user}}
    install_chart(cluster, values)
    assert Visit(cluster, "--installed").reasons("rights", "identity") == ["NoApprover"]
    values["approver"] = {"enabled": True}
    install_chart(cluster, values)
    visit = Visit(cluster, "--installed")
    assert visit.of("rights", "identity") == visit.json["unchecked"] == []
    assert visit.reasons("identity", kind="notes") == ["NoRequest"]
    assert Visit(cluster, "--identity", "other").reasons("identity") == ["WrongIdentity", "ApproverMismatch"]

    def ask():
        answer = cluster.plane.request(
            "POST", REQUESTS, request(), user=f"system:serviceaccount:{here}:fleetns"
        )
        return answer.body["metadata"]["name"]

    decide(cluster, ask(), "Denied")
    for role in ("requester", "approver"):
        cluster.delete(f"/apis/{RBAC}/v1/clusterrolebindings/fleetns:{here}:{role}")
    approver = f"system:serviceaccount:{here}:fleetns-approver"
    eventually(
        lambda: not may(cluster, approver, "get", "certificatesigningrequests", group="certificates.k8s.io")
    )
    deployments = f"/apis/apps/v1/namespaces/{here}/deployments"
    merge(cluster, f"{deployments}/fleetns-approver", {"spec": {"replicas": 0}})
    on_disk = [{"op": "remove", "path": "/spec/template/spec/volumes/2/emptyDir/medium"}]
    cluster.plane.request(
        "PATCH", f"{deployments}/fleetns", on_disk, content_type="application/json-patch+json"
    )
    visit = Visit(cluster, "--installed")
    expected = ["Forbidden", "KeyOnDisk", "RequestRefused", "ApproverStopped", *["Forbidden"] * 3]
    assert visit.reasons("identity") == expected

    install_chart(cluster, values)
    latest = ask()
    visit = Visit(cluster, "--installed")
    assert "identity" in visit.checks("passed")
    assert visit.reasons("identity", kind="notes") == ["RequestUnderWay"]

    decide(cluster, latest, "Approved")
    issued = {"certificate": base64.b64encode(cluster.plane.ca_file.read_bytes()).decode()}
    merge(cluster, f"{REQUESTS}/{latest}/status", {"status": issued})
    cluster.delete(f"{deployments}/fleetns-approver")
    visit = Visit(cluster, "--installed")
    assert (visit.of("identity"), visit.reasons("identity", kind="notes")) == ([], ["OtherApprover"])


def test_a_server_with_pod_security_off_and_nothing_installed():
    args = ["--disable-admission-plugins=PodSecurity", f"--runtime-config={GROUP}/v1beta1=false"]
    with ControlPlane(apiserver_args=[*args, "--feature-gates=MutatingAdmissionPolicy=false"]) as plane:
        cluster = Cluster(plane)
        fleet_agent(cluster)
        cluster.edit(cluster.agent_namespace, {ENFORCE: "strict"})
        visit = Visit(cluster, "--enable-admission-plugins", "PodResizeValidator")
        assert visit.reasons("pod-security", "keys") == ["PodSecurityOff", "Misspelt"]
        assert visit.of("shield")[0]["remedy"] == "Set the chart's shield.webhook.enabled=true."
        assert visit.reasons("admission-plugins") == ["PluginNotInVersion"]
        assert visit.reasons("crds") == ["NoCRDs"] * 3

        install_crds(cluster)
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/namespacerepos.fleetns.io"
        older = cluster.get(path)["spec"]["versions"]
        del older[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["heldPrunes"]
        merge(cluster, path, {"spec": {"versions": older}})
        visit = Visit(cluster)
        assert visit.reasons("crds") == ["CRDOutdated"]
        visit.follow("crds")
        assert "crds" in Visit(cluster).checks("passed")


def test_a_proxy_that_drops_impersonation(cluster, scene):
    namespace = cluster.namespace()
    pod = install_chart(cluster)
    cluster.account("fleet-default")
    scene.repo.bundle("web", namespace, {"a": "1"})
    with serve_proxy(cluster.plane) as proxy:
        kubeconfig = proxy.kubeconfig(pod, scene.directory / "proxied")
        assert Visit(cluster, scene.repo.path, kubeconfig=kubeconfig).reasons("accounts") == ["Forbidden"]

        # The pod's account may patch the namespace, and would now be answered for in place of the bundle's.
        proxy.meddle = dropping()
        visit = Visit(cluster, scene.repo.path, kubeconfig=kubeconfig)
        assert visit.reasons("accounts") == visit.reasons("accounts", kind="unchecked") == ["NotImpersonated"]
        assert visit.of("accounts", kind="unchecked")[0]["names"] == [
            f"service account {cluster.agent_namespace}/fleet-default"
        ]

        kubeconfig = proxy.kubeconfig(cluster.plane.kubeconfig, kubeconfig)
        visit = Visit(cluster, scene.repo.path, "--installed", kubeconfig=kubeconfig)
        assert visit.reasons("accounts") == ["Forbidden"]
        assert visit.reasons("accounts", kind="notes") == ["NotImpersonated"]


def test_a_level_that_may_have_leaked_from_another_cluster(cluster, scene):
    namespace = cluster.namespace()

    def deliver(level, *args, code=0):
        register_with_fleet(cluster, web={"defaultNamespace": namespace, "namespaceLabels": {ENFORCE: level}})
        scene.command("sync", "--from-agent", *args, code=code)

    install_chart(cluster, {"source": {"mode": "fromAgent"}})
    deliver("restricted")
    visit = Visit(cluster)
    assert (visit.of("floor"), visit.reasons("floor", kind="notes")) == ([], ["NoFloor"])

    deliver("privileged")
    (finding,) = Visit(cluster).of("floor")
    assert (finding["reason"], finding["names"]) == ("UncheckedWeakening", [namespace])
    assert "(from restricted, by web)" in finding["message"] and "targetCustomizations" in finding["message"]

    deliver("restricted")
    assert Visit(cluster).of("floor") == []
    floored = Visit(cluster, *scene.configure(settings(podSecurity={"floor": "baseline"})))
    assert floored.of("floor", kind="notes") == []
