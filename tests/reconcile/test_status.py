"""The status objects, and `fleetns status`."""

import subprocess

import pytest
import yaml

from fleetns._status import resources
from fleetns.testing import find_program
from tests.support.scene import ENFORCE, fleetns, install_crds


def shape(schema, definitions):
    """What a CRD and pydantic's JSON schema both say: types, fields and which are required."""
    schema = next(each for each in schema.get("anyOf", [schema]) if each.get("type") != "null")
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    inner = schema.get("items") or schema.get("additionalProperties")
    fields = {name: shape(each, definitions) for name, each in schema.get("properties", {}).items()}
    return schema["type"], fields, sorted(schema.get("required", [])), inner and shape(inner, definitions)


@pytest.mark.parametrize("kind", ["Bundle", "Repo"])
@pytest.mark.parametrize("part", ["Spec", "Status"])
def test_the_crds_match_the_models(kind, part):
    crds = {crd["spec"]["names"]["kind"]: crd for crd in yaml.safe_load_all(fleetns("crds", code=0).out)}
    schema = crds[f"Namespace{kind}"]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    model = getattr(resources, f"Namespace{kind}{part}").model_json_schema()
    assert shape(schema["properties"][part.lower()], {}) == shape(model, model.get("$defs"))


def test_sync_reports_for_kubectl_and_for_status(scene, cluster):
    install_crds(cluster)
    ns, name = cluster.namespace(labels={ENFORCE: "restricted", "theirs": "1"}), f"{scene.repo.name}-app"
    scene.repo.bundle("app", ns, {ENFORCE: "baseline"})
    scene.repo.bundle("keyless", ns)
    scene.sync()
    kubectl = [
        find_program("kubectl"),
        "--kubeconfig",
        cluster.plane.kubeconfig,
        "-n",
        cluster.agent_namespace,
    ]
    subprocess.run([*kubectl, "wait", "--for=condition=Ready", f"nsb/{name}", "--timeout=5s"], check=True)
    (row,) = subprocess.check_output([*kubectl, "get", "nsb", "--no-headers"], text=True).splitlines()
    assert row.split()[:5] == [name, scene.repo.name, ns, "True", "Applied"]

    keys = {row["key"]: row["why"] for row in scene.command("status", "--namespace", ns).json["keys"]}
    assert keys["theirs"] == "set by kubectl-label"
    assert name in keys[ENFORCE] and "returns to restricted" in keys[ENFORCE]
    assert keys[ENFORCE] in fleetns("status", "-n", ns, *scene.where(), code=0).out

    scene.repo.write("app/fleet.yaml", "namespaceLabels: [")
    scene.sync(code=2)
    assert "app/fleet.yaml" in fleetns("status", *scene.where(), code=1).out
    assert scene.status(name)["spec"]["labels"] == {ENFORCE: "baseline"}


def test_a_sweeping_change_is_one_event(scene, cluster):
    install_crds(cluster)
    for number in range(51):
        scene.repo.bundle(f"app-{number}", cluster.unique("many"), {"a": "1"})
    scene.sync("--create-namespaces")
    (event,) = scene.events()
    assert event["message"].startswith("51 changes, 0 weakening pod security, in 51 namespaces: many-")


def test_namesakes_in_two_repos_both_apply_and_both_report(scene, cluster):
    install_crds(cluster)
    ns, other = cluster.namespace(), scene.new_repo()
    for repo, key in ((scene.repo, "a"), (other, "b")):
        repo.bundle("app", ns, {key: "1"}, name="same")
        repo.commit()
    run = scene.command("sync", *scene.configure(scene.repo.git_repo(), other.git_repo()), code=2)
    assert run.reasons() == ["NameCollision"]
    assert cluster.labels(ns) == {"a": "1", "b": "1"}
    assert {row["repo"] for row in scene.command("status", code=1).json["bundles"]} == {
        scene.repo.name,
        other.name,
    }
