"""`fleetns guard` and `fleetns shield`, and that the chart installs just what they print."""

import base64
import subprocess

import pytest
import trustme
import yaml
from click.testing import CliRunner

from fleetns._cli.policies import guard, shield
from fleetns._model.problems import FleetnsError
from fleetns._podsecurity.levels import ENFORCE
from fleetns._sources.configuration import load_configuration
from fleetns.testing import find_program
from tests.support.chart import DEPLOY, render_chart
from tests.support.pods import find
from tests.support.policies import remove_policies, wait_for_policies
from tests.support.shield_webhook import CONFIGURATIONS

SETTINGS = {
    "podSecurity": {
        "floor": "baseline",
        "floorVersion": "v1.30",
        "exemptNamespaces": ["z", "cattle-*", "both"],
    },
    "pins": [
        {"namespaces": ["kube-*", "default"], "labels": {"tier": "1.30", ENFORCE: "privileged"}},
        {"namespaces": ["kube-public"], "labels": {"tier": "", "example.com/on": "true"}},
    ],
}
BARE = {
    "apiVersion": "pod-security.admission.config.k8s.io/v1",
    "kind": "PodSecurityConfiguration",
    "defaults": {"enforce": "restricted", "enforce-version": "v1.31"},
    "exemptions": {"namespaces": ["kube-system", "both"]},
}
GIT_REPO = {
    "apiVersion": "fleet.cattle.io/v1alpha1",
    "kind": "GitRepo",
    "metadata": {"name": "apps", "namespace": "fleet-local"},
    "spec": {"repo": "https://git.example.com/apps", "branch": "1.30"},
}


def admission(*plugins):
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [*plugins],
    }


def run(command, *args):
    return CliRunner().invoke(command, [str(arg) for arg in args], catch_exceptions=False)


def mount(manifests, directory):
    """Writes the chart's ConfigMap out, as the pod sees it."""
    for name, text in find(manifests, "ConfigMap")["data"].items():
        (directory / name).write_text(text.replace("/etc/fleetns", str(directory)))
    return directory


def policies(manifests):
    return [manifest for manifest in manifests if "AdmissionPolicy" in manifest["kind"]]


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, ["--audit"]),
        ({"settings": SETTINGS, "guard": {"enabled": True, "audit": False}}, []),
        ({"guard": {"enabled": True, "allowUnlabelled": True}}, ["--audit", "--allow-unlabelled"]),
        ({"identity": {"enabled": True, "user": "ns:agent@edge"}}, ["--audit", "--identity=ns:agent@edge"]),
        *(
            ({"settings": SETTINGS, "admissionConfiguration": file}, ["--audit"])
            for file in (
                BARE,
                "\ufeff---\r\n" + yaml.safe_dump(BARE, line_break="\r\n"),
                BARE | {"defaults": {"enforce": ""}, "exemptions": None},
                admission(),
                admission(
                    {"name": "PodSecurity", "path": "x", "configuration": BARE}, {"name": "PodSecurity"}
                ),
            )
        ),
    ],
)
def test_the_chart_installs_the_guard_that_the_command_prints(tmp_path, values, flags):
    manifests = render_chart("agent", {"guard": {"enabled": True}, **values})
    printed = run(guard, "--config", mount(manifests, tmp_path), "--agent-namespace=agent", *flags).stdout
    assert policies(manifests) == list(yaml.safe_load_all(printed))


@pytest.mark.parametrize(("version", "flags"), [("v1", []), ("v1beta1", ["--api-version=v1beta1"])])
def test_the_chart_installs_the_shield_that_the_command_prints(version, flags):
    manifests = render_chart("agent", {"shield": {"enabled": True}, "mutatingPolicyVersion": version})
    assert policies(manifests) == list(
        yaml.safe_load_all(run(shield, "--agent-namespace=agent", *flags).stdout)
    )
    assert {manifest["apiVersion"] for manifest in policies(manifests)} == {
        f"admissionregistration.k8s.io/{version}"
    }


def test_the_chart_installs_the_webhook_that_the_command_prints(tmp_path):
    manifests = render_chart("agent", {"shield": {"webhook": {"enabled": True}}})
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(find(manifests, "Secret")["data"]["tls.crt"]))
    flags = "--webhook-url=https://127.0.0.1:1", "--webhook-ca", tmp_path / "ca.crt"
    printed = yaml.safe_load(run(shield, "--agent-namespace=agent", *flags).stdout)
    client = printed["webhooks"][0]["clientConfig"]
    del client["url"]
    client["service"] = {"namespace": "agent", "name": "fleetns-shield", "port": 8443, "path": "/shield"}
    assert find(manifests, "MutatingWebhookConfiguration") == printed
    assert policies(manifests) == []


@pytest.mark.parametrize("config", [[GIT_REPO], yaml.safe_dump(GIT_REPO, explicit_start=True)])
def test_the_charts_configuration_loads_cleanly(tmp_path, config):
    manifests = render_chart(
        "agent", {"config": config, "settings": SETTINGS, "admissionConfiguration": BARE}
    )
    configuration = load_configuration([mount(manifests, tmp_path)])
    assert configuration.warnings == ()
    assert [repo.spec.branch for repo in configuration.repos] == ["1.30"]
    assert [dict(pin.labels) for pin in configuration.pins] == [pin["labels"] for pin in SETTINGS["pins"]]
    assert configuration.pod_security.ignores("kube-system")


def test_warnings_go_to_stderr(tmp_path):
    result = run(guard, "--config", mount(render_chart("agent", {"settings": SETTINGS}), tmp_path))
    assert result.stderr.startswith("warning: the cluster's assumed default for enforce is privileged")
    assert len(list(yaml.safe_load_all(result.stdout))) == 2


@pytest.mark.parametrize("command", [guard, shield])
def test_a_configuration_that_cannot_be_read_is_an_error(tmp_path, command):
    with pytest.raises(FleetnsError, match="cannot be read"):
        run(command, "--config", tmp_path / "absent.yaml")


def test_kubectl_applies_the_guard_for_the_example_pins(cluster):
    printed = run(
        guard, "--config", DEPLOY / "examples/pins.yaml", "--agent-namespace", cluster.agent_namespace
    )
    manifests = list(yaml.safe_load_all(printed.stdout))
    kubectl = [find_program("kubectl"), "--kubeconfig", cluster.plane.kubeconfig]
    user = cluster.account("tenant", may_patch="*")

    def label(level):
        command = ["label", "--overwrite", "--dry-run=server", "namespace/kube-system", f"{ENFORCE}={level}"]
        return subprocess.run([*kubectl, "--as", user, *command], capture_output=True, text=True)

    try:
        subprocess.run([*kubectl, "apply", "-f", "-"], input=printed.stdout, text=True, check=True)
        wait_for_policies(cluster, manifests)
        assert 'is pinned to "privileged"' in label("restricted").stderr
        assert label("privileged").returncode == 0
    finally:
        remove_policies(cluster, manifests)


def test_kubectl_can_apply_the_webhook_and_no_key_is_printed(cluster, tmp_path):
    authority = trustme.CA()
    (tmp_path / "ca.pem").write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    flags = "--webhook-url=https://127.0.0.1:1", "--webhook-ca", tmp_path / "ca.pem"
    printed = yaml.safe_load(run(shield, *flags, "--agent-namespace", cluster.agent_namespace).stdout)
    stored = cluster.plane.request("POST", f"{CONFIGURATIONS}?dryRun=All", printed).body
    assert stored["webhooks"] == printed["webhooks"]
    assert printed["webhooks"][0]["clientConfig"] == {
        "url": "https://127.0.0.1:1/shield",
        "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
    }


@pytest.mark.parametrize(
    ("url", "message"),
    [
        *(
            (url, "must be an https URL")
            for url in ("http://h", "h:1", "https://u:p@h", "https://h/?a=1", "")
        ),
        ("https://h/shield", "has no certificate"),
        ("https://h/webhook", "does not end in /shield"),
    ],
)
def test_a_webhook_that_could_not_be_called_is_an_error(url, message):
    with pytest.raises(FleetnsError, match=message):
        run(shield, "--webhook-url", url, "--webhook-ca", __file__)


@pytest.mark.parametrize("flags", [("--webhook-url", "https://h"), ("--webhook-ca", __file__)])
def test_the_webhooks_flags_go_together(flags):
    assert "go together" in run(shield, *flags).stderr
