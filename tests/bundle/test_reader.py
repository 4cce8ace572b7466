import random
import tarfile

import pytest
import yaml

from fleetns._bundle.clusters import DISPLAY_NAME, TargetCluster, this_cluster
from fleetns._bundle.policy import admit
from fleetns._bundle.reader import RepoReader
from fleetns._sources.configuration import load_configuration
from fleetns._sources.directory import DirectoryTree
from tests.support import fuzz_readers
from tests.support.fleet import REAL_DATA
from tests.support.trees import Link, MemoryTree, read

COOKBOOK = REAL_DATA / "k8s-cookbook.tar.gz"
FILES = {f"apps/{name}/fleet.yaml": f"namespace: {name}" for name in "abc"} | {"docs/deep/index.md": ""}


@pytest.mark.parametrize("paths", [[], ["apps/*"]])
def test_only_what_changed_is_listed_and_read(paths):
    reader = RepoReader()
    before = read(FILES, reader=reader, paths=paths)
    tree = MemoryTree(FILES | {"apps/b/fleet.yaml": "namespace: new"})
    after = read(tree, reader=reader, paths=paths)
    assert {path for _, path in tree.calls} == {".", "apps", "apps/b", "apps/b/fleet.yaml"}
    assert [old is new for old, new in zip(before.bundles, after.bundles, strict=True)] == [True, False, True]


def test_without_digests_all_is_read_again_but_unchanged_declarations_are_kept():
    reader = RepoReader()
    before = read(MemoryTree(FILES, digests=False), reader=reader)
    after = read(MemoryTree(FILES | {"apps/b/fleet.yaml": "namespace: new"}, digests=False), reader=reader)
    assert [old is new for old, new in zip(before.bundles, after.bundles, strict=True)] == [True, False, True]


@pytest.mark.parametrize("path", ["apps/b", "apps/b/fleet.yaml"])
def test_a_failure_to_read_is_not_remembered(path):
    reader = RepoReader()
    assert read(MemoryTree(FILES, unreadable=[path]), reader=reader).errors
    assert read(FILES, reader=reader) == read(FILES)


def test_a_warm_reading_equals_a_cold_one_whatever_came_before():
    texts = ["", "{", "name: same", "namespace: x", "namespaceLabels:\n  c: ${ .ClusterName }"]
    links = [Link("../../common.yaml"), Link("../a/fleet.yaml"), Link("../../../out")]
    choices = {
        "common.yaml": texts,
        "lib/a/fleet.yaml": texts,
        "lib/a/cm.yaml": [""],
        "lib/a/.fleetignore": ["*", "x"],
        "lib/a/sub/fleet.yml": texts,
        "lib/b/fleet.yaml": texts + links * 2,
        "site/x": [Link("../lib/a"), Link("../lib/b"), Link("../lib"), Link("x")],
    }
    specs = [{}, {"paths": ["site/*", "lib/*"]}, {"paths": ["*/*/*", "."], "serviceAccount": "sa"}]
    specs.append({"bundles": [{"base": "site/x"}, {"base": "lib/a", "options": "../../common.yaml"}]})
    chance, reader, files, spec, cluster = random.Random(1), RepoReader(), {}, {}, TargetCluster(name="east")
    for _ in range(800):
        path = chance.choice(list(choices))
        files[path] = chance.choice(choices[path])
        if chance.random() < 0.2:
            del files[path]
        if chance.random() < 0.1:
            spec, cluster = chance.choice(specs), TargetCluster(name=chance.choice(["east", "west"]))
        warm, cold = read(files, reader=reader, cluster=cluster, **spec), read(files, cluster=cluster, **spec)
        if not cold.errors:
            assert warm == cold
        # Only a warm reading has a broken bundle's last good state, and knows the name that it had.
        broken = {*warm.broken, *cold.broken}
        sound = [[each for each in reading.bundles if each.name not in broken] for reading in (warm, cold)]
        assert (sound[0], bool(warm.errors)) == (sound[1], bool(cold.errors))


@pytest.mark.slow
def test_aliases_cannot_multiply_the_work_across_bundles():
    text = f"a: &a [{'x,' * 999}]\nb: [{'*a,' * 99}]"
    reading = read({f"b{number}/fleet.yaml": text for number in range(101)})
    assert [each.reason for each in reading.errors] == ["TooLarge"]


@pytest.mark.parametrize("reader", fuzz_readers.READERS)
def test_mutated_input_is_accepted_or_refused_but_never_crashes(reader):
    assert {fuzz_readers.run_case(reader, number) for number in range(200)} == {True, False}


@pytest.mark.skipif(not COOKBOOK.exists(), reason="the k8s-cookbook archive is not beside this checkout")
@pytest.mark.slow
def test_a_real_repository(tmp_path):
    with tarfile.open(COOKBOOK) as archive:
        archive.extractall(tmp_path, [each for each in archive if "/fleet/" in each.name], filter="tar")
    root = tmp_path / "k8s-cookbook"
    configuration = load_configuration([root / "fleet/lib/fleet-conf/overlays/cp/gitrepo-yagan.yaml"])
    cluster = this_cluster(configuration, name=None, labels={DISPLAY_NAME: "yagan"}, groups=())
    reading = RepoReader().read(DirectoryTree(root), admit(configuration.repos[0], configuration), cluster)

    files = {
        str(link.relative_to(root)): yaml.safe_load((link / "fleet.yaml").read_bytes())
        for link in (root / "fleet/s/cp/c/yagan").iterdir()
    }
    assert reading.errors + reading.warnings == ()
    assert {each.path: (each.namespace, each.labels) for each in reading.bundles} == {
        path: (file.get("defaultNamespace", "default"), file.get("namespaceLabels", {}))
        for path, file in files.items()
    }
