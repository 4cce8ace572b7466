"""Admission settings, checked by the installed command with no cluster."""

import re
import shlex
import subprocess

import pytest
import yaml

from fleetns._doctor.plugins import PLUGINS
from fleetns.testing import ControlPlane, ControlPlaneError, find_program
from tests.support.scene import ROOT, fleetns, installed_fleetns, settings

POD_SECURITY = {"apiVersion": "pod-security.admission.config.k8s.io/v1", "kind": "PodSecurityConfiguration"}
ENABLE, DISABLE = "--enable-admission-plugins", "--disable-admission-plugins"


def offline(version, *args, code):
    return fleetns("doctor", "--kubernetes-version", version, *args, "-o", "json", code=code)


def found(run):
    return [(each["reason"], each["field"]) for each in run.json["findings"]]


def admission_file(directory, *plugins):
    document = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    (directory / "admission.yaml").write_text(yaml.safe_dump({**document, "plugins": list(plugins)}))
    return directory / "admission.yaml"


def test_the_table_has_the_plugins_of_the_real_binary():
    server = find_program("kube-apiserver")
    version = subprocess.check_output([server, "--version"], text=True).split()[1]
    usage = subprocess.check_output([server, "--help"], text=True)
    real = set(re.search(r"Comma-delimited list of admission plugins: ([^.]+)\.", usage)[1].split(", "))
    assert {name for name, plugin in PLUGINS.items() if plugin.is_in(int(version.split(".")[1]))} == real
    assert offline(version, ENABLE, ",".join(real), code=0).json["passed"]


def test_every_fault_in_the_lists_at_once():
    enable = "AlwaysPullImage, SecurityContextDeny,PodTopologyLabels,LimitRanger,"
    run = offline(
        "v1.29.4-eks-1", ENABLE, enable, DISABLE, "LimitRanger", DISABLE, "PodSecurity,Nope", code=1
    )
    assert found(run) == [
        ("PluginUnknown", f"{ENABLE}[0]"),
        ("PluginForbidden", f"{ENABLE}[1]"),
        ("PluginNotInVersion", f"{ENABLE}[2]"),
        ("PluginConflict", f"{DISABLE}[0]"),
        ("PluginRequired", f"{DISABLE}[1]"),
        ("PluginUnknown", f"{DISABLE}[2]"),
    ]
    assert not run.json["passed"]


def test_pod_security_policy_may_be_listed_as_disabled_across_its_removal():
    assert offline("1.24", DISABLE, "PodSecurityPolicy", code=0).reasons("notes") == []
    assert offline("1.25", DISABLE, "PodSecurityPolicy", code=0).reasons("notes") == ["PluginGone"]
    assert offline("1.25", ENABLE, "PodSecurityPolicy", code=1).reasons("findings") == ["PluginNotInVersion"]
    # What the note says of the server is true.
    with pytest.raises(ControlPlaneError, match=r'PodSecurityPolicy\\?" is unknown'):
        ControlPlane(apiserver_args=[f"{DISABLE}=PodSecurityPolicy"]).start()


def test_every_fault_in_the_file_that_settings_names_at_once(tmp_path):
    pod_security = {**POD_SECURITY, "defaults": {"enforce": "strict"}, "kubeConfigFile": "/k"}
    (tmp_path / "psa.yaml").write_text(yaml.safe_dump(pod_security))
    image_policy = {"name": "ImagePolicyWebhook", "configuration": {"imagePolicy": {"kubeConfigFile": "/k"}}}
    admission_file(
        tmp_path,
        {"name": "PodSecurity", "path": "psa.yaml"},
        {"name": "EventRateLimit", "configuration": {"kubeConfigFile": "/k"}},
        {"name": "LimitRanger", "configuration": {"a": "b"}},
        {"name": "ResourceQuota", "path": "absent.yaml"},
        {"name": "PodSecurity"},
        {"name": "MutatingAdmissionPolicy"},
        image_policy,
    )
    config = tmp_path / "settings.yaml"
    config.write_text(yaml.safe_dump(settings(podSecurity={"admissionConfiguration": "admission.yaml"})))
    run = offline("1.24", "--config", config, code=1)
    assert found(run) == [
        ("KubeconfigNotTaken", "kubeConfigFile"),
        ("Invalid", "defaults.enforce"),
        ("VersionUnreadable", "apiVersion"),
        ("KubeconfigNotTaken", "plugins[1].configuration.kubeConfigFile"),
        ("ConfigurationNotTaken", "plugins[2].configuration"),
        ("Unreadable", "plugins[3].path"),
        ("PluginRepeated", "plugins[4].name"),
        ("PluginNotInVersion", "plugins[5].name"),
    ]
    version = run.json["findings"][2]
    assert (version["file"], version["line"]) == (str(tmp_path / "psa.yaml"), 1)
    assert version["remedy"] == "Use pod-security.admission.config.k8s.io/v1beta1."

    admission_file(tmp_path, {"name": "PodSecurity", "configuration": POD_SECURITY}, image_policy)
    assert offline("1.25", "--config", config, code=0).json["passed"]


def test_an_invalid_file_is_a_finding_and_the_lists_are_still_checked(tmp_path):
    file = admission_file(tmp_path, {"name": "PodSecurity", "kubeconfigSecretName": "k"})
    run = offline("1.34", "--admission-configuration", file, DISABLE, "Priority", code=1)
    assert found(run) == [("PluginRequired", f"{DISABLE}[0]"), ("Invalid", "plugins[0].kubeconfigSecretName")]


def test_a_version_beyond_the_table_is_not_passed():
    run = offline("1.40", ENABLE, "SomethingNew", code=0)
    assert (run.reasons("unchecked"), run.json["passed"]) == (["VersionUnknown", "PluginUnknown"], [])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--kubernetes-version", "latest", ENABLE, "Priority"], "not a Kubernetes version"),
        (["--kubernetes-version", "1.34"], "nothing to check"),
        (["--kubernetes-version", "1.34", "--installed"], "with no cluster"),
        (["--kubernetes-version", "1.34", "--admission-configuration", "absent.yaml"], "cannot be read"),
        (["--identity", "system:admin"], "starts with `system:`"),
        (["--service-account", "team"], "Give a SOURCE"),
        ([], "there is no kubeconfig"),
    ],
)
def test_errors_exit_2(args, cause):
    assert cause in fleetns("doctor", *args, code=2).err


def test_the_example_in_the_manual():
    example = re.search(
        r"```console\n\$ (.*?)\n(.*?)```", (ROOT / "docs/reference/configuration.md").read_text(), re.S
    )
    assert installed_fleetns(*shlex.split(example[1])[1:], code=1).out == example[2]
