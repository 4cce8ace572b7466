"""What the chart renders, and the rights that it gives, as the server's authorizer sees them."""

import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

import pytest
import yaml

import fleetns
from fleetns._model.version import __version__
from fleetns.testing import find_program
from tests.support.chart import (
    DEPLOY,
    EXTRAS,
    IMAGE,
    ChartError,
    install_chart,
    may,
    render_chart,
)
from tests.support.controllers import PLURALS
from tests.support.pods import RESTRICTED, create_pod, find, pod_of
from tests.support.policies import installed
from tests.support.rancher import PROJECT, serve_rancher_webhook

FLEET = "fleet.cattle.io"
CERTIFICATES = "certificates.k8s.io"
EVERYTHING = {
    "dryRun": True,
    "createNamespaces": True,
    "source": {
        "mode": "fromFleet",
        "fleetNamespace": "fleet-default",
        "clusterName": "edge",
        "upstreamKubeconfigSecret": "upstream",
    },
    "extraArgs": ["--cluster-label", 'note=a: "b" #c'],
    "env": {"HTTPS_PROXY": "http://proxy.example.com:3128", "EMPTY": ""},
    "imagePullSecrets": ["pull"],
    "nodeSelector": {"pool": "system"},
    "podDisruptionBudget": {"enabled": True},
    "shield": {"enabled": True, "webhook": {"enabled": True}},
    "tolerations": [{"operator": "Exists"}],
    **{part: {"enabled": True} for part in ("service", "guard", "podContract", "identity", "approver")},
}


def rights(cluster, values):
    """Installs the chart, and returns a way to ask what its account may do."""
    install_chart(cluster, values)
    user = f"system:serviceaccount:{cluster.agent_namespace}:fleetns"
    return lambda verb, resource, **attributes: may(cluster, user, verb, resource, **attributes)


def pins(*namespaces, labels=None):
    return {"pins": [{"namespaces": list(namespaces), "labels": labels or {"tier": "system"}}]}


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_the_server_takes_it_all_and_admits_its_pods_under_restricted(cluster, values):
    cluster.edit(cluster.agent_namespace, RESTRICTED)
    manifests = render_chart(cluster.agent_namespace, values)
    with installed(cluster, manifests):
        answers = [create_pod(cluster, pod_of(m)) for m in manifests if m["kind"] == "Deployment"]
    assert [(answer.status, answer.warnings) for answer in answers] == [(201, ())] * (2 if values else 1)


def test_values_reach_the_container():
    manifests = render_chart("agent", EVERYTHING)
    (container,) = pod_of(find(manifests, "Deployment", "fleetns"))["spec"]["containers"]
    assert container["args"] == [
        *("run", "--config=/etc/fleetns", "--listen=:8090", "--log-format=json", "--dry-run"),
        *("--from-fleet=fleet-default", "--cluster-name=edge"),
        *("--upstream-kubeconfig=/etc/fleetns-upstream/kubeconfig", "--create-namespaces"),
        *("--identity=fleetns", "--shield-listen=:8443", "--shield-certs=/etc/fleetns-shield"),
        *EVERYTHING["extraArgs"],
    ]
    environment = {variable["name"]: variable["value"] for variable in container["env"]}
    assert environment == EVERYTHING["env"] | {"FLEETNS_KEY_DIR": "/run/fleetns"}


@pytest.mark.parametrize(
    ("webhook", "given", "memory"),
    [
        (False, {}, ("96Mi", "192Mi")),
        (True, {}, ("144Mi", "240Mi")),
        (True, {"memory": "1Gi"}, ("96Mi", "1Gi")),
    ],
)
def test_the_default_memory_has_room_for_the_webhook(webhook, given, memory):
    manifests = render_chart(
        "agent", {"shield": {"webhook": {"enabled": webhook}}, "resources": {"limits": given}}
    )
    (container,) = pod_of(find(manifests, "Deployment"))["spec"]["containers"]
    assert container["resources"] == {
        "requests": {"cpu": "25m", "memory": memory[0]},
        "limits": {"memory": memory[1]},
    }


def test_both_pods_take_the_usual_values_and_land_on_linux(cluster):
    linux = {"key": "cattle.io/os", "operator": "Equal", "value": "linux", "effect": "NoSchedule"}
    term = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
    spread = {"topologyKey": "zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
    copied = {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        },
        "priorityClassName": "system-cluster-critical",
    }
    values = EVERYTHING | EXTRAS | copied | {"podAnnotations": {"mesh": "false"}}
    values |= {
        "podLabels": {"tier": "1", "app.kubernetes.io/component": "x"},
        "topologySpreadConstraints": [spread],
    }
    manifests = render_chart(cluster.agent_namespace, values)
    approver, agent = (
        create_pod(cluster, pod_of(find(manifests, "Deployment", name))).body
        for name in ("fleetns-approver", "fleetns")
    )
    for component, pod in (("approver", approver), ("agent", agent)):
        assert pod["metadata"]["annotations"] == {"mesh": "false"}
        assert pod["metadata"]["labels"].items() > {("tier", "1"), ("app.kubernetes.io/component", component)}
        assert {name: pod["spec"][name] for name in copied} == copied
        assert pod["spec"]["nodeSelector"] == {"pool": "system", "kubernetes.io/os": "linux"}
        assert pod["spec"]["tolerations"][:2] == [{"operator": "Exists"}, linux]
    assert agent["spec"]["topologySpreadConstraints"] == [spread]
    assert agent["spec"]["containers"][0]["volumeMounts"][-2:] == EXTRAS["extraVolumeMounts"]
    plain = pod_of(find(render_chart("agent", {}), "Deployment"))["spec"]
    assert (plain["nodeSelector"], plain["tolerations"]) == ({"kubernetes.io/os": "linux"}, [linux])


@pytest.mark.parametrize(
    ("image", "prefixed"),
    [
        *(("fleetns:1", True), ("platform/fleetns@sha256:00", True)),
        *((IMAGE, False), ("localhost/fleetns", False), ("mirror:5000/fleetns", False)),
    ],
)
def test_ranchers_registry_serves_an_image_that_names_none(image, prefixed):
    rancher = {"cattle": {"systemDefaultRegistry": "mirror.example.com/"}}
    manifests = render_chart("agent", EVERYTHING | {"image": image, "global": rancher})
    images = [pod_of(m)["spec"]["containers"][0]["image"] for m in manifests if m["kind"] == "Deployment"]
    assert images == [f"mirror.example.com/{image}" if prefixed else image] * 2


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("files", ["--cluster-label=env=prod", "--cluster-label=example.com/on="]), ("fromAgent", [])],
)
def test_the_clusters_labels_are_passed_where_fleet_cannot_be_asked(mode, expected):
    fleet = {"clusterLabels": {"env": "prod", "example.com/on": ""}}
    manifests = render_chart("agent", {"source": {"mode": mode}, "global": {"fleet": fleet}})
    (container,) = pod_of(find(manifests, "Deployment"))["spec"]["containers"]
    assert [arg for arg in container["args"] if "label" in arg] == expected


@pytest.mark.parametrize(
    ("values", "deployment"),
    [
        (EVERYTHING, "fleetns"),
        (EVERYTHING, "fleetns-approver"),
        ({"source": {"mode": "fromAgent"}}, "fleetns"),
    ],
)
def test_the_command_knows_every_flag_that_the_chart_passes(values, deployment):
    (container,) = pod_of(find(render_chart("agent", values), "Deployment", deployment))["spec"]["containers"]
    command = [Path(sys.executable).with_name("fleetns"), *container["args"]]
    helped = subprocess.run([*command, "--help"], capture_output=True, text=True)
    assert helped.returncode == 0, helped.stderr
    assert subprocess.run([*command, "--unknown", "--help"], capture_output=True).returncode == 2


@pytest.mark.parametrize(
    ("part", "remedy"),
    [
        ("shield", "mutatingPolicyVersion=v1beta1"),
        ("prometheusRule", "prometheusRule.enabled=false"),
        ("shield.webhook.enabled=true,shield.webhook.certManager", "certManager.enabled=false"),
    ],
)
def test_a_cluster_that_lacks_a_kind_is_told_which_value_to_set(cluster, part, remedy):
    command = [find_program("helm"), "install", "x", DEPLOY / "chart", "--dry-run=server"]
    command += ["--kubeconfig", cluster.plane.kubeconfig, f"--set=image={IMAGE},{part}.enabled=true"]
    assert remedy in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("service", ["fleetns", "fleetns-shield"])
def test_a_service_selects_the_agent_and_not_the_approver(service):
    manifests = render_chart("agent", EVERYTHING)
    selector = find(manifests, "Service", service)["spec"]["selector"].items()
    selected = [
        manifest["metadata"]["name"]
        for manifest in manifests
        if manifest["kind"] == "Deployment" and selector <= pod_of(manifest)["metadata"]["labels"].items()
    ]
    assert selected == ["fleetns"]


def test_two_installs_share_no_object():
    values = EVERYTHING | {"source": {"mode": "fromFleet", "fleetNamespace": "fleet-local"}}
    values["rbac"] = {"secrets": ["fleet-local/git"]}
    objects = [
        (manifest["kind"], manifest["metadata"].get("namespace"), manifest["metadata"]["name"])
        for namespace in ("a", "a-approver", "123")
        for manifest in render_chart(namespace, values)
    ]
    assert len(objects) == len(set(objects))
    assert not any(isinstance(part, int) for place in objects for part in place)


def test_default_rights(cluster):
    can, here = rights(cluster, {}), cluster.agent_namespace
    assert can("patch", "namespaces", name="any")
    assert not any(can(verb, "namespaces") for verb in ("create", "update", "delete"))
    assert can("impersonate", "serviceaccounts", namespace=here, name="fleet-default")
    assert not can("impersonate", "serviceaccounts", namespace=here, name="fleet-agent")
    assert not can("impersonate", "serviceaccounts", namespace="kube-system", name="fleet-default")
    assert can("get", "secrets", namespace=here, name="gitjob-webhook")
    assert not any(can(verb, "secrets", namespace=here, name="fleet-agent") for verb in ("get", "list"))
    assert can("update", "leases", group="coordination.k8s.io", namespace=here, name="fleetns")
    assert not can("update", "leases", group="coordination.k8s.io", namespace=here, name="fleet-agent")
    assert not can("get", "configmaps", namespace="kube-system")
    assert can("get", "configmaps", namespace="cattle-fleet-system", name="known-hosts")
    assert not can("create", "subjectaccessreviews", group="authorization.k8s.io")
    assert not can("list", "pods") and not can("list", "cronjobs", group="batch")
    for verb, resource in (("watch", "namespacesummaries"), ("patch", "namespacesummaries/status")):
        assert can(verb, resource, group="fleetns.io", namespace=here, name="fleetns")
        assert not can(verb, resource, group="fleetns.io", namespace=here, name="other")


@pytest.mark.parametrize(
    ("values", "verbs"),
    [
        ({"dryRun": True}, ["list"]),
        ({"startAsDryRun": True}, ["list"]),
        ({"extraArgs": ["--dry-run"]}, ["list"]),
        ({"settings": {"podSecurity": {"holdOnViolations": True}}}, ["list"]),
        ({"settings": {"podSecurity": {"holdOnViolations": False}}, "dryRun": False}, None),
    ],
)
def test_workloads_may_be_listed_only_for_a_hold_or_a_dry_run(values, verbs):
    rules = find(render_chart("agent", values), "ClusterRole", "fleetns:agent")["rules"]
    granted = {resource: rule["verbs"] for rule in rules for resource in rule["resources"]}
    assert [granted.get(plural) for plural in PLURALS] == [verbs] * len(PLURALS)


def test_an_empty_list_of_accounts_means_none(cluster):
    can = rights(cluster, {"rbac": {"impersonate": []}})
    assert not can("impersonate", "serviceaccounts", namespace=cluster.agent_namespace, name="fleet-default")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"createNamespaces": True}, (True, True, True)),
        ({"settings": {"createNamespaces": True}}, (True, True, True)),
        ({"rbac": {"writeAsSelf": False}, "createNamespaces": True}, (False, False, False)),
        ({"rbac": {"writeAsSelf": False}, "settings": pins("default")}, (True, False, False)),
        ({"rbac": {"writeAsSelf": False}, "settings": pins("default", "kube-*")}, (True, True, False)),
    ],
)
def test_rights_to_write_namespaces(cluster, values, expected):
    can = rights(cluster, values)
    patches = (can("patch", "namespaces", name=name) for name in ("default", "other"))
    assert (*patches, can("create", "namespaces")) == expected


@pytest.mark.parametrize(
    ("values", "verbs"),
    [
        ({}, ["updatepsa", "manage-namespaces"]),
        ({"rbac": {"writeAsSelf": False}, "settings": pins("default")}, []),
        ({"rbac": {"writeAsSelf": False}, "settings": pins("default", labels=RESTRICTED)}, ["updatepsa"]),
    ],
)
def test_rights_on_ranchers_projects(cluster, values, verbs):
    can = partial(rights(cluster, values), resource="projects", group="management.cattle.io", name="p-1")
    assert [verb for verb in ("updatepsa", "manage-namespaces", "get", "update") if can(verb)] == verbs


def test_a_default_install_sets_a_level_and_a_project_under_ranchers_webhook(scene, cluster):
    ns, kubeconfig = cluster.namespace(), install_chart(cluster)
    scene.repo.bundle("app", ns, RESTRICTED, {PROJECT: "c-1:p-1"})
    with serve_rancher_webhook(cluster.plane):
        result = fleetns.sync(scene.repo.path, **scene.options() | {"kubeconfig": kubeconfig})
    assert result.errors == ()
    assert (cluster.labels(ns), cluster.annotations(ns)) == (RESTRICTED, {PROJECT: "c-1:p-1"})


def test_listed_secrets_are_readable_where_they_are(cluster):
    there = cluster.namespace()
    can, here = rights(cluster, {"rbac": {"secrets": ["a", f"{there}/b"]}}), cluster.agent_namespace
    places = [
        (ns, name) for ns in (here, there) for name in "ab" if can("get", "secrets", namespace=ns, name=name)
    ]
    assert places == [(here, "a"), (there, "b")]


def test_from_agent_lists_the_one_secret(cluster):
    install_chart(cluster, {"source": {"mode": "fromAgent"}})
    user = f"system:serviceaccount:{cluster.agent_namespace}:fleetns"
    path = f"/api/v1/namespaces/{cluster.agent_namespace}/secrets"
    assert (
        cluster.plane.request("GET", f"{path}?fieldSelector=metadata.name=fleet-agent", user=user).status
        == 200
    )
    assert cluster.plane.request("GET", path, user=user).status == 403


@pytest.mark.parametrize("upstream", ["", "kubeconfig"])
def test_from_fleet_reads_fleets_namespace_only_on_the_management_cluster(cluster, upstream):
    there, mapped = cluster.namespace(), cluster.namespace()
    source = {"mode": "fromFleet", "fleetNamespace": there, "upstreamKubeconfigSecret": upstream}
    can = rights(cluster, {"source": source | {"mappedNamespaces": [] if upstream else [mapped, there]}})
    for kind, namespace in product(("gitrepos", "policies", "helmops", "bundles"), (there, mapped)):
        assert can("watch", kind, group=FLEET, namespace=namespace) == (not upstream)
        assert not can("watch", kind, group=FLEET, namespace="default")
    assert can("watch", "bundlenamespacemappings", group=FLEET) == (not upstream)
    assert can("get", "configmaps", namespace="cattle-fleet-system", name="known-hosts") == (not upstream)
    assert can("get", "secrets", namespace=mapped, name="gitcredential") == (not upstream)
    assert not can("list", "secrets", namespace=mapped)
    assert can("list", "secrets", namespace=there) == (not upstream)
    assert not can("update", "gitrepos", group=FLEET, namespace=there)
    assert can("watch", "secrets", namespace=cluster.agent_namespace, name="fleet-agent")
    assert not can("watch", "secrets", namespace=cluster.agent_namespace)


def test_with_an_identity_the_pods_account_can_only_ask_for_it(cluster):
    user, here = cluster.unique("user"), cluster.agent_namespace
    can = rights(cluster, {"identity": {"enabled": True, "user": user}, "approver": {"enabled": True}})
    assert can("create", "certificatesigningrequests", group=CERTIFICATES)
    assert not can("update", "certificatesigningrequests/approval", group=CERTIFICATES)
    for verb, resource, name in (
        ("list", "namespaces", ""),
        ("impersonate", "serviceaccounts", "fleet-default"),
    ):
        assert may(cluster, user, verb, resource, namespace=here, name=name)
        assert not can(verb, resource, namespace=here, name=name)
    approver = f"system:serviceaccount:{here}:fleetns-approver"
    signer = "kubernetes.io/kube-apiserver-client"
    assert may(cluster, approver, "approve", "signers", group=CERTIFICATES, name=signer)
    assert not may(cluster, approver, "create", "certificatesigningrequests", group=CERTIFICATES)


@pytest.mark.parametrize(("placement", "account"), [("standalone", "fleetns"), ("patched", "fleet-agent")])
def test_the_approver_expects_the_pods_account(placement, account):
    values = {
        "placement": placement,
        "identity": {"enabled": True, "user": "u"},
        "approver": {"enabled": True},
    }
    pod = pod_of(find(render_chart("agent", values), "Deployment", "fleetns-approver"))
    assert pod["spec"]["containers"][0]["args"][-2:] == [f"--requester=agent/{account}", "--user=u"]


def test_a_container_that_you_patch_in_needs_no_image_here():
    assert [m["kind"] for m in render_chart("agent", {"placement": "patched", "image": ""})] == ["ConfigMap"]


PROJECTED = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
BY_PATH = {"kind": "AdmissionConfiguration", "plugins": [{"name": "PodSecurity", "path": "psa.yaml"}]}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": ""}, "image is required"),
        ({"dryrun": True}, "dryrun"),
        ({"settings": {"podSecurity": {"floor": "Baseline"}}}, "floor"),
        ({"settings": pins("a|b")}, "namespaces"),
        ({"settings": {"pins": [{"namespaces": ["a"], "labels": {"on": True}}]}}, "string"),
        ({"identity": {"user": "system:admin"}}, "identity.user must not start with system:"),
        ({"source": {"mode": "fromFleet"}}, "needs source.fleetNamespace"),
        ({"source": {"fleetNamespace": "fleet-local"}}, "need source.mode fromFleet"),
        ({"placement": "injected", "podContract": {"enabled": True}}, "never judge Fleet's pod"),
        ({"placement": "patched", "dryRun": True}, "add --dry-run"),
        ({"placement": "patched", "startAsDryRun": True}, "leave startAsDryRun out"),
        ({"source": {"mappedNamespaces": ["a"]}}, "mappedNamespaces needs"),
        ({"source": EVERYTHING["source"] | {"mappedNamespaces": ["a"]}}, "upstream-rbac.yaml"),
        ({"placement": "injected", "podDisruptionBudget": {"enabled": True}}, "needs placement standalone"),
        ({"shield": {"webhook": {"port": 443}}}, "port"),
        ({"shield": {"webhook": {"port": 8090}}}, "8090 is taken by fleetns's own"),
        ({"placement": "injected", "shield": {"webhook": {"enabled": True, "port": 8081}}}, "8081 is taken"),
        ({"global": {"fleet": {"clusterLabels": {"version": 1.30}}}}, "string"),
        ({"extraEnv": [{"name": "A", "value": "1", "valueFrom": {}}]}, "extraEnv"),
        ({"extraVolumes": [{"name": "fleetns-tmp", "emptyDir": {}}]}, "fleetns-tmp is taken"),
        ({"extraVolumes": [PROJECTED], "placement": "injected"}, "Use a configMap"),
        ({"extraVolumes": [PROJECTED], "podContract": {"enabled": True}}, "Use a configMap"),
        ({"extraVolumeMounts": [{"name": "a", "mountPath": "/a"}]}, "extraVolumes has no a"),
        (EXTRAS | {"extraVolumeMounts": [{"name": "cache", "mountPath": "/tmp"}]}, "/tmp is taken"),
        ({"serviceMonitor": {"enabled": True}}, "needs service.enabled"),
        ({"prometheusRule": {"labels": {"on": True}}}, "string"),
        ({"approver": {"enabled": True}}, "needs identity.enabled"),
        ({"rbac": {"impersonate": ["fleet-agent"]}}, "cluster admin"),
        ({"config": [{"apiVersion": "v1", "kind": "Secret"}]}, "holds a Secret"),
        ({"config": "kind: List\nitems: [{kind: Secret}]"}, "holds a Secret"),
        ({"config": "kind: GitRepo\r\n--- # next\r\nkind: Settings\r\n"}, "holds a Settings document"),
        ({"config": "a: [b"}, "config is not YAML"),
        ({"admissionConfiguration": BY_PATH}, "leaves PodSecurity to psa.yaml"),
        ({"admissionConfiguration": "/etc/admission.yaml"}, "must be an AdmissionConfiguration"),
    ],
)
def test_bad_values_are_refused_with_the_cause(values, complaint):
    with pytest.raises(ChartError, match=complaint):
        render_chart("agent", values)


def test_the_chart_has_no_link_and_its_copies_equal_their_originals():
    def contents(*files):
        return {file.name: file.read_bytes() for file in files if file.name != "alerts.yaml"}

    chart = DEPLOY / "chart"
    assert [path for path in chart.rglob("*") if path.is_symlink()] == [], "Fleet refuses them"
    originals = {"crds": DEPLOY / "crds", "files": DEPLOY.parent / "agent/fleetns/_admission"}
    for name, directory in originals.items():
        assert contents(*(chart / name).iterdir()) == contents(*directory.glob("*.yaml")), "run `make chart`"


def test_the_packaged_chart_stands_alone(tmp_path):
    def helm(*args):
        return subprocess.run(
            [find_program("helm"), *args], check=True, capture_output=True, text=True
        ).stdout

    helm("lint", "--strict", DEPLOY / "chart", f"--set=image={IMAGE}")
    helm("package", DEPLOY / "chart", "--destination", tmp_path)
    switches = f"--set=image={IMAGE},guard.enabled=true,shield.enabled=true"
    rendered = helm("template", tmp_path / f"fleetns-{__version__}.tgz", "--include-crds", switches)
    names = {manifest["metadata"]["name"] for manifest in yaml.safe_load_all(rendered) if manifest}
    assert {"namespacebundles.fleetns.io", "namespacerepos.fleetns.io"} <= names
    assert len([name for name in names if name.startswith(("fleetns-guard.", "fleetns-shield."))]) == 2
