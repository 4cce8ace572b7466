"""The real Fleet installs, upgrades and removes fleetns, by the commands of docs/install.md."""

import json
from base64 import b64decode
from urllib.parse import quote

import pytest
import yaml

from tests.support.cluster import eventually
from tests.support.fleet.installation import BUNDLES, PATIENCE
from tests.support.fleet.interface import CLUSTER_NAME
from tests.support.fleet.programs import SYSTEM_NAMESPACE, WORKSPACE
from tests.support.gitservers import serve_http
from tests.support.install_guide import DEPENDENT_BUNDLE, STEPS
from tests.support.scene import ENFORCE, FLEET_API, fleet_object
from tests.support.shield_webhook import CONFIGURATIONS, probe

pytestmark = pytest.mark.timeout(1200)

HOME = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}"
OURS = f"/apis/fleetns.io/v1alpha1/namespaces/{SYSTEM_NAMESPACE}"
CLUSTERS = f"/apis/{FLEET_API}/namespaces/{WORKSPACE}/clusters"
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/namespacerepos.fleetns.io"
GUARD = f"/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/fleetns-guard.{SYSTEM_NAMESPACE}"
WEBHOOK = f"{CONFIGURATIONS}/fleetns-shield.{SYSTEM_NAMESPACE}"
ACCOUNT = f"system:serviceaccount:{SYSTEM_NAMESPACE}:fleetns"
AGENT = f"system:serviceaccount:{SYSTEM_NAMESPACE}:fleet-agent"


def label(operator, change):
    operator.run(
        f"kubectl --namespace {WORKSPACE} label --overwrite clusters.fleet.cattle.io $CLUSTER {change}"
    )


def written_by_fleetns(cluster):
    return [event for event in cluster.writes() if event["user"]["username"] == ACCOUNT]


def install_as_a_dry_run(installation, operator):
    """Beside the bundle apps-web, whose namespace has lost the level that it declares."""
    cluster = installation.cluster
    cluster.edit("web", {ENFORCE: None})
    operator.run(STEPS.give_to_fleet)
    installation.poll()
    installation.wait_for(dry_run=True)
    eventually(lambda: cluster.get(f"{OURS}/namespacebundles/apps-web")["status"]["changes"], PATIENCE)
    assert ENFORCE in operator.run(STEPS.read)
    assert eventually(lambda: cluster.get(f"{OURS}/namespacesummaries/fleetns")["status"])["dryRun"]
    assert cluster.labels("web").get(ENFORCE) is None
    assert written_by_fleetns(cluster) == []


def go_live(installation, operator):
    operator.run(STEPS.label_one)
    installation.wait_for(dry_run=False)
    eventually(lambda: installation.cluster.labels("web")[ENFORCE] == "restricted", PATIENCE)
    assert written_by_fleetns(installation.cluster)
    # A draining pod of the dry run still answers once on the API server's open connection.
    eventually(lambda: probe(installation.cluster, AGENT) == ("the fleetns shield is acting",))


def add_dependent_bundle(apps):
    """The page's example, with a pod that its level must refuse."""
    container = {"name": "main", "image": "none", "securityContext": {"privileged": True}}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "root"},
        "spec": {"containers": [container]},
    }
    apps.write("payments/fleet.yaml", DEPENDENT_BUNDLE)
    apps.write("payments/pod.yaml", yaml.safe_dump(pod))


def assert_born_with_its_keys(installation):
    cluster = installation.cluster
    eventually(
        lambda: "violates PodSecurity" in installation.fleet.readiness("apps-payments").message, PATIENCE
    )
    first = next(
        event["responseObject"]["metadata"]
        for event in cluster.writes()
        if event["responseStatus"]["code"] == 201 and event["objectRef"]["name"] == "payments"
    )
    assert first["labels"][ENFORCE] == "restricted"
    assert cluster.get("/api/v1/namespaces/payments/pods")["items"] == []


def test_from_the_agent(installation, operator, cluster, apps):
    fleet = installation.fleet
    apps.bundle("web", "web", {ENFORCE: "restricted"})
    fleet.deploy(apps)
    operator.run(STEPS.copy)
    install_as_a_dry_run(installation, operator)
    assert [pod.container["args"].count("--from-agent") for pod in installation.node.pods] == [1, 1]
    budget = f"/apis/policy/v1/namespaces/{SYSTEM_NAMESPACE}/poddisruptionbudgets/fleetns"
    eventually(lambda: cluster.get(budget)["status"]["disruptionsAllowed"] == 1)
    certificate = cluster.get(f"{HOME}/secrets/fleetns-shield")["data"]
    go_live(installation, operator)
    cluster.edit("web", {"theirs": "1"})

    # A tenant's mistake shows on the summary, and holds up neither another bundle nor an upgrade.
    apps.bundle("lax", "lax", {ENFORCE: "privileged"})
    fleet.apply(apps, apps.commit())
    eventually(lambda: "apps-lax (BelowFloor)" in fleet.readiness("fleetns-summary").message, PATIENCE)
    apps.bundle("shop", "shop", {"team": "shop"}, dependsOn=[{"name": "fleetns"}])
    fleet.apply(apps, apps.commit())
    eventually(lambda: fleet.readiness("apps-shop").state == "Ready", PATIENCE)

    for copy in ("crds", "chart/crds"):
        file = operator.deploy / copy / "namespacerepos.yaml"
        definition = yaml.safe_load(file.read_text())
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Of the next release."
        file.write_text(yaml.safe_dump(definition))
    operator.variables["IMAGE"] = image = "registry.example.com/fleetns@sha256:" + "1" * 64
    label(operator, "fleetns.io/dry-run-")
    operator.run(STEPS.guard + STEPS.upgrade)
    installation.poll()
    installation.wait_for(dry_run=False, bundles=BUNDLES[:2])
    assert {pod.container["image"] for pod in installation.node.pods} == {image}
    assert cluster.get(CRD)["spec"]["versions"] == definition["spec"]["versions"]
    assert cluster.get(f"{HOME}/secrets/fleetns-shield")["data"] == certificate
    assert cluster.get(GUARD)
    assert fleet.readiness("fleetns-summary").state == "NotReady"

    apps.remove("shop")
    apps.bundle("lax", "lax", {ENFORCE: "baseline"})
    fleet.apply(apps, apps.commit())
    installation.wait_for(dry_run=False)
    assert (cluster.labels("web")[ENFORCE], cluster.labels("web")["theirs"]) == ("restricted", "1")

    before = cluster.labels("web")
    operator.run(STEPS.remove)
    installation.poll()
    removed = WEBHOOK, GUARD, f"{OURS}/namespacesummaries/fleetns"
    eventually(lambda: not any(map(cluster.get, removed)), PATIENCE)
    releases = f"{HOME}/secrets?labelSelector=name in ({','.join(BUNDLES)})"
    eventually(lambda: cluster.get(quote(releases, "/?="))["items"] == [], PATIENCE)
    eventually(lambda: installation.node.pods == [], PATIENCE)
    assert cluster.labels("web") == before
    assert cluster.get(f"{OURS}/namespacebundles/apps-web")
    assert cluster.get(f"{HOME}/configmaps?labelSelector=fleetns.io/ledger")["items"]


def test_from_git(installation, operator, cluster, apps):
    fleet = installation.fleet
    for_development = {
        "name": "development",
        "clusterSelector": {"matchLabels": {"env": "dev"}},
        "namespaceLabels": {ENFORCE: "baseline"},
    }
    apps.bundle("web", "web", {ENFORCE: "restricted"}, targetCustomizations=[for_development])
    apps.write(
        "pins/fleet.yaml", "defaultNamespace: default\nnamespaceLabels:\n  cluster: ${ .ClusterName }\n"
    )
    label(operator, "env=prod")
    fleet.deploy(apps)
    # What the agent, as a source, would give this cluster.
    assert fleet.deployments()["apps-web"]["spec"]["options"]["namespaceLabels"] == {ENFORCE: "baseline"}

    with serve_http(apps) as server:
        operator.run(STEPS.copy)
        operator.choose_git(server.url)
        install_as_a_dry_run(installation, operator)
        go_live(installation, operator)
        eventually(lambda: cluster.labels("default") == {"cluster": CLUSTER_NAME})

        add_dependent_bundle(apps)
        fleet.apply(apps, apps.commit())
        assert_born_with_its_keys(installation)

        label(operator, "env=dev")
        eventually(lambda: cluster.labels("web")[ENFORCE] == "baseline", PATIENCE)


def test_a_new_cluster(installation, operator, cluster, apps):
    fleet = installation.fleet
    installation.node.cordoned = True
    operator.run(STEPS.copy + STEPS.give_to_fleet + STEPS.start_live)
    installation.poll()
    add_dependent_bundle(apps)
    fleet.apply(apps, apps.commit())
    eventually(lambda: installation.is_deployed("fleetns"), PATIENCE)
    # A new commit has the agent look again, now that the chart is installed and its pods are pending.
    fleet.apply(apps, apps.commit())
    fleet_waits = "dependent bundle(s) are not ready: [fleetns]"
    eventually(lambda: fleet_waits in fleet.readiness("apps-payments").message, PATIENCE)
    assert cluster.get("/api/v1/namespaces/payments") is None

    installation.node.cordoned = False
    installation.wait_for(dry_run=False)
    assert_born_with_its_keys(installation)


def test_the_label_takes_one_cluster_then_a_group_then_all(installation, operator, cluster):
    """The other clusters have no agent, so this goes by what Fleet would give each."""
    others = {"staging": {"env": "staging"}, "prod": {"env": "prod"}, "local": {}}
    others["local"]["management.cattle.io/cluster-name"] = "local"
    for name, labels in others.items():
        other = fleet_object("Cluster", name, spec={})
        other["metadata"]["labels"] = labels
        cluster.apply(other)

    def place(name):
        return f"namespaces/{cluster.get(f'{CLUSTERS}/{name}')['status']['namespace']}"

    def live():
        secrets = {
            name: cluster.get(f"/api/v1/{place(name)}/secrets/fleetns") for name in [CLUSTER_NAME, *others]
        }
        values = {name: json.loads(b64decode(each["data"]["values"])) for name, each in secrets.items()}
        return {name for name in values if values[name].get("dryRun") is False}

    def namespace_of(bundle, name):
        deployment = cluster.get(f"/apis/{FLEET_API}/{place(name)}/bundledeployments/{bundle}")
        return deployment["spec"]["options"]["defaultNamespace"]

    def is_dry():
        return "--dry-run" in installation.deployment()["spec"]["template"]["spec"]["containers"][0]["args"]

    installation.node.cordoned = True
    operator.run(STEPS.copy + STEPS.give_to_fleet)
    installation.poll()
    eventually(lambda: live() == set() and is_dry(), PATIENCE)
    for bundle in BUNDLES[1:]:
        assert eventually(lambda bundle=bundle: namespace_of(bundle, "local")) == "cattle-fleet-local-system"
        assert eventually(lambda bundle=bundle: namespace_of(bundle, "prod")) == SYSTEM_NAMESPACE
    operator.run(STEPS.label_one)
    eventually(lambda: live() == {CLUSTER_NAME} and not is_dry(), PATIENCE)
    operator.run(STEPS.label_group)
    eventually(lambda: live() == {CLUSTER_NAME, "staging"}, PATIENCE)
    operator.run(STEPS.label_all)
    eventually(lambda: live() == {CLUSTER_NAME, *others}, PATIENCE)

    label(operator, "fleetns.io/dry-run=flase")
    eventually(lambda: "dryRun" in installation.fleet.readiness("fleetns").message, PATIENCE)
    assert not is_dry()
    label(operator, "fleetns.io/dry-run=true")
    eventually(is_dry, PATIENCE)
