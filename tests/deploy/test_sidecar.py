"""The two ways into the Fleet agent's pod: the kustomize patch and the injector."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from fleetns.testing import find_program
from tests.support.chart import DEPLOY, EXTRAS, IMAGE, render_chart
from tests.support.cluster import Cluster
from tests.support.pods import RESTRICTED, create_pod, pod_of
from tests.support.policies import installed

FLEET_AGENT = Path(__file__).with_name("fleet-agent.yaml")


@pytest.fixture(scope="module")
def injecting(plane):
    cluster = Cluster(plane)
    with installed(cluster, render_chart(cluster.agent_namespace, {"placement": "injected", **EXTRAS})):
        yield cluster


@pytest.fixture
def pod():
    return pod_of(yaml.safe_load(FLEET_AGENT.read_text()))


def kustomize(directory, namespace, *components):
    shutil.copy(FLEET_AGENT, directory)
    name, tag = IMAGE.split(":")
    kustomization = {
        "namespace": namespace,
        "resources": [FLEET_AGENT.name],
        "components": [os.path.relpath(DEPLOY / component, directory) for component in components],
        "images": [{"name": "fleetns", "newName": name, "newTag": tag}],
    }
    (directory / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return subprocess.run(
        [find_program("kustomize"), "build", directory], check=True, capture_output=True, text=True
    ).stdout


def admitted(cluster, pod, namespace=None):
    """The spec as stored, with lists whose order means nothing sorted."""
    answer = create_pod(cluster, pod, namespace)
    assert (answer.status, answer.warnings) == (201, ()), answer.body
    spec = answer.body["spec"]
    for named in (spec.get("volumes", []), *(c.get("volumeMounts", []) for c in spec["containers"])):
        named.sort(key=lambda item: item["name"])
    return spec


def names(spec):
    return [container["name"] for container in spec["containers"]]


@pytest.mark.parametrize("extras", [False, True])
def test_the_patch_and_the_injector_make_the_same_restricted_pod(cluster, tmp_path, pod, extras):
    cluster.edit(cluster.agent_namespace, RESTRICTED)
    components = ["sidecar", "sidecar/identity", "sidecar/shield"] if extras else ["sidecar"]
    (deployment,) = cluster.apply(kustomize(tmp_path, cluster.agent_namespace, *components))
    patched, untouched = admitted(cluster, pod_of(deployment)), admitted(cluster, pod)
    values = {"identity": {"enabled": extras}, "shield": {"webhook": {"enabled": extras}}}
    manifests = render_chart(cluster.agent_namespace, values | {"placement": "injected"})
    assert "Deployment" not in {manifest["kind"] for manifest in manifests}
    with installed(cluster, manifests):
        assert admitted(cluster, pod) == patched
        assert admitted(cluster, pod_of(deployment)) == patched
    assert names(patched) == ["fleet-agent", "fleetns"]
    assert patched["containers"][0] == untouched["containers"][0]
    assert ("--identity=fleetns" in patched["containers"][1]["args"]) == extras


def test_the_pod_needs_nothing_that_may_be_missing(cluster, pod):
    source = {"mode": "fromFleet", "fleetNamespace": "fleet-default", "upstreamKubeconfigSecret": "absent"}
    values = {"placement": "injected", "source": source, "extraArgs": ["it's \"}] \\ text"]}
    values |= EXTRAS | {"shield": {"webhook": {"enabled": True}}}
    manifests = [m for m in render_chart(cluster.agent_namespace, values) if m["kind"] != "ConfigMap"]
    with installed(cluster, manifests):
        spec = admitted(cluster, pod)
    needed = [
        volume[kind] for volume in spec["volumes"] for kind in ("configMap", "secret") if kind in volume
    ]
    assert [source["optional"] for source in needed] == [True] * 5
    assert [each["name"] for each in spec["containers"][1]["env"]] == ["PROXY_CA_BUNDLE", "NODE"]
    assert spec["containers"][1]["args"][-1] == values["extraArgs"][0]


def test_a_pod_with_no_volumes_gets_ours(injecting, pod):
    del pod["spec"]["volumes"], pod["spec"]["containers"][0]["volumeMounts"]
    assert names(admitted(injecting, pod)) == ["fleet-agent", "fleetns"]


def test_on_the_hosts_network_no_port_is_claimed(injecting, pod):
    pod["spec"]["hostNetwork"] = True
    assert "ports" not in admitted(injecting, pod)["containers"][1]


@pytest.mark.parametrize(
    "change",
    [
        lambda pod: pod["metadata"].update(labels={"app": "other"}),
        lambda pod: pod["spec"].update(serviceAccountName="other"),
        lambda pod: pod["spec"]["containers"].append({"name": "fleetns", "image": "theirs"}),
        lambda pod: pod["spec"].update(initContainers=[{"name": "fleetns", "image": "theirs"}]),
        lambda pod: pod["spec"]["volumes"].append({"name": "fleetns-tmp", "emptyDir": {}}),
        lambda pod: pod["spec"]["volumes"].append({"name": "cache", "emptyDir": {}}),
        lambda pod: pod.update(
            spec={
                "os": {"name": "windows"},
                "serviceAccountName": "fleet-agent",
                "containers": [{"name": "fleet-agent", "image": "theirs"}],
            }
        ),
    ],
    ids=["label", "account", "container", "init-container", "volume", "extra-volume", "windows"],
)
def test_other_pods_and_clashing_ones_are_created_as_they_are(injecting, pod, change):
    change(pod)
    assert admitted(injecting, pod) == admitted(injecting, pod, injecting.namespace())


def test_another_namespace_is_left_alone(injecting, pod):
    assert names(admitted(injecting, pod, injecting.namespace())) == ["fleet-agent"]
