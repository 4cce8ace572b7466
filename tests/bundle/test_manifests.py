import json

import pytest

from fleetns._bundle import manifests
from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.reader import RepoReader
from fleetns._model.keys import Field, Key
from fleetns._model.readings import ManifestKey
from fleetns._plan.delta import delta
from fleetns._plan.desired import DesiredState
from tests.support.trees import MemoryTree, read

KEYS = "namespaceLabels:\n  team: a\n"
WEB = {"web/fleet.yaml": f"defaultNamespace: web\n{KEYS}"}


def namespace(name="web", team="b"):
    return f"apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {name}\n  labels:\n    team: {team}\n"


def values(reading):
    return {name: [each.value for each in keys] for name, keys in reading.manifests.items()}


def test_each_key_has_its_bundle_file_and_line():
    text = f"kind: Pod\n---\n{namespace()}  annotations:\n    note:\n--- # next\n{namespace('db')}"
    reading = read({"web/fleet.yaml": "", "web/base/all.yml": text.replace("\n", "\r\n")})
    team, file = Key(Field.LABEL, "team"), "web/base/all.yml"
    assert reading.manifests == {
        "web": (
            ManifestKey(team, "b", "repo-web", f"{file}:8"),
            ManifestKey(Key(Field.ANNOTATION, "note"), "", "repo-web", f"{file}:10"),
        ),
        "db": (ManifestKey(team, "b", "repo-web", f"{file}:17"),),
    }


def test_json_lists_and_bundles_with_no_fleet_file_count():
    item = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "db", "labels": {"team": "c"}}}
    files = {"ns.yaml": namespace(), "all.json": json.dumps({"kind": "List", "items": [item]}, indent=1)}
    assert values(read(files)) == {"web": ["b"], "db": ["c"]}


@pytest.mark.parametrize(
    "files",
    [
        {"web/ns.txt": namespace()},
        {"web/.ns.yaml": namespace(), "web/.hidden/ns.yaml": namespace()},
        {"web/sub/ns.yaml": namespace(), "web/.fleetignore": "ns.*"},
        {"web/sub/ns.yaml": namespace(), "web/.fleetignore": "sub/*"},
        {"web/ns.yaml": namespace(), "web/Chart.yaml": ""},
        {"web/ns.yaml": namespace(), "web/kustomization.yaml": ""},
        {"web/sub/ns.yaml": namespace(), "web/sub/Chart.yaml": ""},
        {"web/sub/ns.yaml": namespace(), "web/sub/fleet.yaml": "overrideTargets: [{clusterName: other}]"},
        {"web/ns.yaml": namespace(), "web/fleet.yaml": "helm: {chart: ./chart}"},
        {"web/ns.yaml": namespace(), "web/fleet.yaml": "kustomize: {dir: base}"},
        {"web/ns.yaml": namespace(), "web/fleet.yaml": "namespace: web"},
        {"web/templates/ns.yaml": namespace(team='"{{ .Values.team }}"')},
        {"web/overlays/dev/ns.yaml": namespace()},
        {"web/ns.yaml": namespace().replace("v1", "example.com/v1")},
        {"web/ns.yaml": namespace("Not_A_Name")},
        {"web/ns.yaml": namespace(team="[b]")},
        {"web/ns.yaml": namespace() + "}{"},
        {"web/ns.yaml": namespace().encode() + b"\xff"},
        {"web/ns.yaml": "kind: Namespace\napiVersion: v1\nmetadata: []"},
        {"web/ns.yaml": namespace() + "#" * manifests.MAX_FILE_BYTES},
    ],
)
def test_what_fleet_does_not_deploy_as_written_is_passed_over_in_silence(files):
    reading = read(WEB | files | {"other/fleet.yaml": "", "other/ns.yaml": namespace("other")})
    assert values(reading) == {"other": ["b"]}
    assert reading.errors + reading.warnings + reading.holds == ()


@pytest.mark.parametrize(("cluster", "expected"), [("east", ["b"]), ("west", ["w"]), ("north", None)])
def test_overlays_count_where_they_apply(cluster, expected):
    entries = [{"clusterName": name, "yaml": {"overlays": [name]}} for name in ("west", "north")]
    files = {
        "fleet.yaml": json.dumps({"targetCustomizations": entries}),
        "ns.yaml": namespace(),
        "overlays/west/ns.yaml": namespace(team="w"),
        "overlays/north/ns_patch.yaml": "metadata: {labels: {team: x}}",
    }
    assert values(read(files, cluster=TargetCluster(name=cluster))).get("web") == expected


@pytest.mark.parametrize("field", ["defaultNamespace", "namespace"])
def test_a_contradiction_names_both_files(field):
    (warning,) = read({"web/fleet.yaml": f"{field}: web\n{KEYS}", "web/ns.yaml": namespace()}).warnings
    assert (warning.bundle, warning.place, warning.reason) == ("repo-web", "web/fleet.yaml:3", "FleetDiffers")
    assert warning.message == "label team is 'a' here, but 'b' in the Namespace manifest at web/ns.yaml:6"


def test_another_bundles_manifest_contradicts_too_and_one_that_agrees_does_not():
    files = WEB | {"web/ns.yaml": namespace(team="a")}
    assert read(files).warnings == ()
    (warning,) = read(files | {"base/fleet.yaml": "", "base/ns.yaml": namespace()}).warnings
    assert warning.file == "web/fleet.yaml" and "base/ns.yaml:6" in warning.message


def test_keys_that_go_to_default_beside_a_manifest_for_another_name():
    files = {"web/fleet.yaml": KEYS, "web/ns.yaml": namespace()}
    (warning,) = read(files).warnings
    assert warning.place == "web/fleet.yaml:2"
    assert "go to default, and not to the Namespace web in web/ns.yaml:4" in warning.message
    for other in ("", f"defaultNamespace: default\n{KEYS}"):
        assert read(files | {"web/fleet.yaml": other}).warnings == ()
    assert read(files, targetNamespace="db").warnings == ()


def test_a_manifest_is_read_once_and_a_change_in_it_reaches_its_namespace():
    reader, files = RepoReader(), WEB | {"web/ns.yaml": namespace("db"), "web/big.yaml": "a: b"}
    before = read(files, reader=reader)
    tree = MemoryTree(files | {"web/ns.yaml": namespace("db", "c")})
    after = read(tree, reader=reader)
    assert [path for call, path in tree.calls if call == "read"] == ["web/fleet.yaml", "web/ns.yaml"]
    assert delta(DesiredState(readings=(before,)), DesiredState(readings=(after,))).namespaces == {"db"}
    tree.calls.clear()
    assert read(tree, reader=reader) == after and tree.calls == [("entries", ".")]


def test_a_failure_to_read_is_neither_an_error_nor_remembered():
    reader, files = RepoReader(), WEB | {"web/ns.yaml": namespace("db")}
    assert read(MemoryTree(files, unreadable=["web/ns.yaml"]), reader=reader).errors == ()
    assert values(read(files, reader=reader)) == {"db": ["b"]}


def test_a_file_that_is_too_large_hides_no_other_and_is_not_tried_again():
    huge = {"web/a.yaml": "#" * (manifests.MAX_FILE_BYTES + 1)}
    reader, tree = RepoReader(), MemoryTree(WEB | huge | {"web/b.yaml": namespace("db")})
    assert values(read(tree, reader=reader)) == {"db": ["b"]}
    read(tree, reader=reader)
    assert tree.calls.count(("read", "web/a.yaml")) == 1


def test_a_bundle_with_errors_keeps_its_manifests():
    reader, files = RepoReader(), WEB | {"web/ns.yaml": namespace("db")}
    read(files, reader=reader)
    assert values(read(files | {"web/fleet.yaml": "{"}, reader=reader)) == {"db": ["b"]}


def test_large_manifests_are_read_only_so_far_and_the_likely_ones_first(monkeypatch):
    monkeypatch.setattr(manifests, "MAX_BUNDLE_COST", 100_000)
    monkeypatch.setattr(manifests, "MAX_REPO_COST", 300_000)
    files = {f"{name}/{number}.yaml": "#" * 30_000 for name in [*"abcdef", "web"] for number in range(20)}
    files |= {f"{name}/fleet.yaml": "" for name in "abcdef"}
    tree = MemoryTree(files | WEB | {"web/namespace.yaml": namespace("db")})
    reading = read(tree)
    assert (values(reading), reading.errors) == ({"db": ["b"]}, ())
    assert sum(len(tree.files[path]) for call, path in tree.calls if call == "read") < 400_000
