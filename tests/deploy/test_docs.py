"""The pages on the chart and on removal as typed, and the examples of those on accounts and security."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fleetns._model.keys import keyed
from fleetns._podsecurity.rancher import rights_needed
from fleetns.testing import ControlPlane, _plane, find_program
from tests.support.chart import DEPLOY, IMAGE, may, render_chart
from tests.support.cluster import Cluster, eventually
from tests.support.pods import create_pod, find, pod_of
from tests.support.policies import GROUP, installed
from tests.support.rancher import PROJECT
from tests.support.scene import ENFORCE

HOME = "cattle-fleet-system"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{HOME}/deployments"
GUARD = f"/apis/{GROUP}/v1/validatingadmissionpolicybindings/fleetns-guard.{HOME}"
INJECTOR = f"/apis/{GROUP}/v1beta1/mutatingadmissionpolicies/fleetns-injector.{HOME}"
REPORTS = f"/apis/fleetns.io/v1alpha1/namespaces/{HOME}/namespacebundles"
NO_FLOOR = "there is no floor"
TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DEPLOY.parent / "docs" / page).read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def cluster():
    """Its own control plane, for the pages' real names. Like a real cluster, it mounts tokens in pods."""

    def with_accounts(program, args, directory, server=_plane.Server):
        return server(
            program, [a for a in args if a != "--disable-admission-plugins=ServiceAccount"], directory
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_plane, "Server", with_accounts)
        with ControlPlane() as plane:
            patch.undo()
            cluster = Cluster(plane)
            cluster.agent_namespace = HOME
            for name in (HOME, "fleet-default", "team-a"):
                cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            cluster.account("fleet-agent")
            cluster.apply(Path(__file__).with_name("fleet-agent.yaml").read_text())
            yield cluster


@pytest.fixture
def shell(cluster, tmp_path):
    (tmp_path / "deploy").symlink_to(DEPLOY)
    programs = [Path(sys.executable), find_program("helm"), find_program("kubectl")]
    environment = {
        "PATH": os.pathsep.join([*(str(program.parent) for program in programs), os.defpath]),
        "HOME": str(tmp_path),
        "KUBECONFIG": str(cluster.plane.kubeconfig),
        "AGENT_NAMESPACE": HOME,
    }

    def run(script):
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def containers(cluster, deployment):
    return pod_of(cluster.get(f"{DEPLOYMENTS}/{deployment}"))["spec"]["containers"]


def is_dry(cluster):
    """Whether the chart's container, in its own Deployment or as it is injected, has the flag."""
    return "--dry-run" in str((cluster.get(f"{DEPLOYMENTS}/fleetns") or cluster.get(INJECTOR))["spec"])


def floor(cluster):
    text = cluster.get(f"/api/v1/namespaces/{HOME}/configmaps/fleetns-config")["data"]["settings.yaml"]
    return yaml.safe_load(text)["spec"].get("podSecurity", {}).get("floor")


def test_the_pages_on_the_chart_and_on_removal(cluster, shell, tmp_path):
    install, write, upgrade, inject, patch = blocks("reference/chart.md", "sh")
    _, uninstall, clean_up = blocks("remove.md", "sh")
    assert NO_FLOOR not in shell(install)
    assert {"--dry-run", "--from-agent"} <= set(containers(cluster, "fleetns")[0]["args"])
    assert floor(cluster) == "baseline"
    shell(upgrade)  # Out of turn: no step but its own lets it write.
    assert is_dry(cluster)
    shell(write)
    assert not is_dry(cluster)

    shell("echo 'mutatingPolicyVersion: v1beta1' >> my-values.yaml\n" + inject + upgrade)
    assert cluster.get(f"{DEPLOYMENTS}/fleetns") is None
    pod = pod_of(cluster.get(f"{DEPLOYMENTS}/fleet-agent"))
    (added,) = eventually(lambda: create_pod(cluster, pod).body["spec"]["containers"][1:])
    assert TOKEN_PATH in [mount["mountPath"] for mount in added["volumeMounts"]]

    shell(patch + upgrade)
    _, patched = containers(cluster, "fleet-agent")
    assert (patched["image"], {*patched["args"]}) == (added["image"], {*added["args"], "--dry-run"})
    assert "--shield-listen=:8443" in patched["args"]
    assert (cluster.get(f"{DEPLOYMENTS}/fleetns"), cluster.get(INJECTOR)) == (None, None)
    assert floor(cluster) == "baseline"
    assert cluster.get(GUARD)["spec"]["validationActions"] == ["Warn", "Audit"]

    shell(f"{upgrade.strip()} --set placement=standalone")
    assert is_dry(cluster)
    shell(uninstall)
    assert cluster.get(GUARD) is None
    assert cluster.get(REPORTS)

    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/fleet.yaml").write_text("{namespace: team-a, namespaceLabels: {team: a}}")
    shell("fleetns sync shop --name shop")
    assert "fleetns-ledger" in shell(f"kubectl --namespace {HOME} get configmaps")
    shell(clean_up)
    assert (cluster.labels("team-a"), cluster.owners("team-a", "team")) == ({"team": "a"}, set())
    assert "fleetns" not in shell(f"kubectl --namespace {HOME} get configmaps,leases,crds")


def test_a_dry_run_lasts_until_it_is_told_to_end(cluster, shell):
    def upgrade(values):
        given = f"image={IMAGE},mutatingPolicyVersion=v1beta1,{values}"
        notes = shell(f"helm upgrade --install fleetns deploy/chart --namespace {HOME} --set {given}")
        assert ("This is a dry run" in notes) == is_dry(cluster)
        return notes

    assert NO_FLOOR in upgrade("source.mode=fromAgent,startAsDryRun=true")
    for values in ("placement=injected", "placement=standalone", "replicas=2"):
        assert NO_FLOOR not in upgrade(values)
        assert is_dry(cluster), values
    for values in ("dryRun=false", "startAsDryRun=true"):
        upgrade(values)
        assert not is_dry(cluster), values
    shell(f"helm uninstall fleetns --namespace {HOME}")


def test_the_contract_admits_the_token_that_the_server_really_mounts(cluster):
    home = cluster.namespace()
    manifests = render_chart(home, {"podContract": {"enabled": True}})
    with installed(cluster, manifests):
        answer = create_pod(cluster, pod_of(find(manifests, "Deployment")), home)
    assert answer.status == 201, answer.body
    assert answer.body["spec"]["containers"][0]["volumeMounts"][-1]["mountPath"] == TOKEN_PATH


def test_the_security_page(cluster, shell, tmp_path):
    (tmp_path / "settings.yaml").write_text(*blocks("reference/security.md", "yaml"))
    shell(*blocks("reference/security.md", "sh"))
    assert cluster.get(GUARD)["spec"]["validationActions"] == ["Warn", "Audit"]
    shell(f"kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding fleetns-guard.{HOME}")


def test_the_tenant_example_opens_one_namespace(cluster):
    stored = cluster.apply((DEPLOY / "examples/tenant-rbac.yaml").read_text())
    shown = yaml.safe_load(blocks("reference/accounts.md", "yaml")[0])
    assert find(stored, "ClusterRole")["rules"][:1] == shown["rules"]
    user = f"system:serviceaccount:{HOME}:team-a"
    eventually(lambda: may(cluster, user, "patch", "namespaces", name="team-a"))
    assert not may(cluster, user, "patch", "namespaces", name="default")
    for project, allowed in (("p-team-a", True), ("p-system", False)):
        after = keyed({ENFORCE: "baseline"}, {PROJECT: f"c-1:{project}"})
        asked = [right.attributes for right in rights_needed({}, after)]
        assert [may(cluster, user, **attributes) for attributes in asked] == [True, allowed]


def test_the_upstream_example_grants_what_the_chart_does_locally(cluster):
    stored = cluster.apply((DEPLOY / "examples/upstream-rbac.yaml").read_text())
    local = render_chart(HOME, {"source": {"mode": "fromFleet", "fleetNamespace": "fleet-default"}})
    assert find(stored, "Role")["rules"] == find(local, "Role", f"fleetns:{HOME}:from-fleet")["rules"]
    user = "system:serviceaccount:fleet-default:fleetns-reader"
    fleet = {"group": "fleet.cattle.io"}
    eventually(lambda: may(cluster, user, "list", "gitrepos", namespace="fleet-default", **fleet))
    eventually(lambda: may(cluster, user, "watch", "bundlenamespacemappings", **fleet))
    assert may(cluster, user, "watch", "namespaces", name="fleet-default")
    assert may(cluster, user, "get", "configmaps", namespace=HOME, name="known-hosts")
    assert not may(cluster, user, "get", "configmaps", namespace=HOME, name="fleet-controller")


def test_the_values_file_has_every_value_under_a_comment():
    """The manual sends its readers there."""
    text = (DEPLOY / "chart/values.yaml").read_text()
    assert all(paragraph.startswith("#") or "\n  #" in paragraph for paragraph in text.split("\n\n"))

    def missing(schema, values):
        for name, part in schema.get("properties", {}).items():
            if name not in values:
                yield name
            elif isinstance(values[name], dict) and values[name]:
                yield from missing(part, values[name])

    schema = json.loads((DEPLOY / "chart/values.schema.json").read_text())
    assert list(missing(schema, yaml.safe_load(text))) == ["global"]


def test_the_guide_to_many_clusters_turns_on_the_alerts():
    manifests = render_chart(HOME, yaml.safe_load(*blocks("many-clusters.md", "yaml")))
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert find(manifests, kind)["metadata"]["labels"]["release"] == "monitoring"
