"""What is not used is not kept, and a repo past a limit is refused before the work is done."""

from collections import Counter

import pytest

from fleetns._bundle import reader
from fleetns._bundle.embedded import telling_resources
from fleetns._bundle.fleetfile import parse_fleet_file
from fleetns._bundle.reader import RepoReader
from fleetns._bundle.report import Report
from fleetns._bundle.usedparts import fleet_documents
from fleetns._config.yaml import Documents
from fleetns._model.tree import Entry, Kind
from fleetns._sources.configuration import load_configuration
from tests.support.trees import MemoryTree, read

LEVEL = "pod-security.kubernetes.io/enforce"
DENSE = f"[{'0,[a],{b: c},' * 300}]"


def values_in(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return 1 + sum(map(values_in, children))


@pytest.mark.parametrize(
    "text",
    [
        "helm: {chart: c, values: {list: DENSE}}",
        "Helm: {templateValues: &unaliased DENSE}",
        "helm: {values: {namespaceLabels: DENSE}}",
        "targetCustomizations: [{clusterName: a, helm: {values: DENSE}}]",
        "<<: {helm: {values: {<<: {list: DENSE}}}}",
        "diff: {comparePatches: DENSE}",
        "unknown: DENSE",
    ],
)
def test_what_is_not_used_is_counted_but_not_kept(text):
    documents = fleet_documents(text.replace("DENSE", DENSE).encode(), "")
    assert values_in(next(documents)) < 10
    assert documents.weight > 1800


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "helm: {values: {l: &l {a: b}}}\nnamespaceLabels: *l",
        "helm:\n  values:\n  - &a {a: b}\n  - &b {<<: *a, c: 1}\nnamespaceLabels: {<<: [*b], d: e}",
        "helm: &h {values: {a: b}}\nnamespaceLabels: *h",
        f"x: {{z: &level {{{LEVEL}: baseline}}}}\nnamespaceLabels: {{<<: *level}}",
        f"diff:\n  patches:\n  - a\n  - [b]\n  - {LEVEL}: baseline",
        "x: {a: {namespaceLabels: {a: b}}, a: replaced}",
        "x: {a: {namespaceLabels: {a: b}}, <<: {a: replaced}}",
        "helm: {namespace: web, valuesFiles: [a], repo: r}\nyaml: {overlays: [o]}",
        "labels: {values: 1}",
        "helm:\n  values:\n    a: *nowhere",
        "helm:\n  values:\n    - {[a]: b}",
        "helm:\n  values:\n    <<: [{}, text]",
        "helm:\n  values:\n    a: !!binary '?'",
        f"helm:\n  values: {'[' * 100}{']' * 100}",
    ],
)
def test_the_result_is_that_of_the_whole_file(text, encoding):
    def parsed(make_documents):
        report = Report("", "", "")
        file = parse_fleet_file(make_documents(text.encode(encoding), ""), report)
        return file, report.errors, report.warnings

    assert parsed(fleet_documents) == parsed(Documents)


@pytest.mark.slow
def test_too_many_values_in_the_fields_that_are_read_are_an_error():
    reading = read({"a/fleet.yaml": f"name: a\nlabels: [{'a,' * 200_000}]"})
    (error,) = reading.errors
    assert (error.line, "more than 200,000 values" in error.message) == (2, True)
    assert reading.holds


@pytest.mark.parametrize(
    ("entry", "count", "message"),
    [
        ("{key: []},", 10_001, "this has more than 10,000 entries"),
        ("{values: 1},", 7000, "21,000 values here are invalid"),
    ],
)
def test_a_flood_of_invalid_values_is_one_error(entry, count, message):
    reading = read({"a/fleet.yaml": f"targets:\n- clusterSelector: {{matchExpressions: [{entry * count}]}}"})
    assert [(each.line, each.message) for each in reading.errors] == [(2, message)]


def test_a_configuration_keeps_no_helm_values(tmp_path):
    (file := tmp_path / "op.yaml").write_text(
        "apiVersion: fleet.cattle.io/v1alpha1\nkind: HelmOp\nmetadata: {name: op}\n"
        f"spec: {{helm: {{chart: c, values: {DENSE}}}, targets: [{{helm: {{values: {DENSE}}}}}]}}"
    )
    assert load_configuration([file]).bundles[0].spec.value == {
        "helm": {"chart": "c"},
        "targets": [{"helm": {}}],
    }


def test_of_a_bundles_resources_only_the_namespaces_are_kept_and_on_their_lines():
    namespace, other = "---\nkind: Namespace\n", "---\nkind: ConfigMap\ndata: {a: b}\n"
    kept = telling_resources([{"name": "all.yaml", "content": other * 2 + namespace + other}])
    assert kept == telling_resources(kept) == [{"name": "all.yaml", "content": "---" + "\n" * 6 + namespace}]


class Branching:
    """Each directory has `width` others, down to `depth`. Those of one level may be `alike`."""

    def __init__(self, width, depth, alike):
        self.width, self.depth, self.alike = width, depth, alike
        self.listed = Counter()

    def entries(self, directory):
        self.listed[directory] += 1
        level = 0 if directory == "." else directory.count("/") + 1
        names = [f"d{number}" for number in range(self.width if level < self.depth else 0)]
        return {
            name: Entry(Kind.DIRECTORY, str(level if self.alike else (directory, name))) for name in names
        }


@pytest.mark.parametrize(
    ("shape", "path", "most_listed"),
    [((10, 9, True), ".", 10), ((500, 2, False), ".", 501), ((500, 2, False), "*/*", 501)],
)
def test_too_many_directories_are_refused_with_few_listed(shape, path, most_listed):
    tree = Branching(*shape)
    (error,) = read(tree, paths=[path]).errors
    assert "200,000 directories" in error.message
    assert len(tree.listed) <= most_listed


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (f"helm: {{values: [{'0,' * 500_000}]}}", 21),
        ("helm:\n  values:\n" + "  - a: b\n" * 100_000, 34),
        ("targetCustomizations:\n" + "- clusterName: a\n" * 10_000, 34),
    ],
    ids=["flow", "block", "customizations"],
)
def test_too_many_values_are_refused_with_no_file_parsed(text, files, monkeypatch):
    monkeypatch.setattr(reader, "fleet_documents", lambda *_: pytest.fail("a file was parsed"))
    reading = read({f"b{number}/fleet.yaml": text for number in range(files)})
    assert [each.reason for each in reading.errors] == ["TooLarge"]
    assert reading.holds


def test_an_ordinary_fleet_file_is_read_once():
    tree = MemoryTree({f"b{number}/fleet.yaml": "defaultNamespace: a" for number in range(3)})
    assert len(read(tree, reader=RepoReader()).bundles) == 3
    assert sorted(path for call, path in tree.calls if call == "read") == list(tree.files)
