"""The main job on a production repository, lsst-it/k8s-cookbook, where a copy lies beside the checkout."""

import tarfile

import pytest
import yaml

from tests.support.fleet import REAL_DATA
from tests.support.scene import ENFORCE, fleetns

ARCHIVE = REAL_DATA / "k8s-cookbook.tar.gz"


@pytest.mark.skipif(not ARCHIVE.is_file(), reason="there is no copy of k8s-cookbook beside the checkout")
def test_the_cookbook(scene, cluster):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(scene.directory, filter="data")
    root = scene.directory / "k8s-cookbook"
    config = root / "fleet/lib/fleet-conf/overlays/cp/gitrepo-yagan.yaml"
    given = root, "--config", config, "--cluster-label", "management.cattle.io/cluster-display-name=yagan"
    files = {file: yaml.safe_load(file.read_text()) for file in root.glob("fleet/s/cp/c/yagan/*/fleet.yaml")}
    labelled = {file: options for file, options in files.items() if options.get("namespaceLabels")}
    expected = {}
    for options in labelled.values():
        expected.setdefault(options["defaultNamespace"], {}).update(options["namespaceLabels"])

    assert len(fleetns("render", *given, "-o", "json", code=0).json["bundles"]) == len(files)
    assert len(scene.command("diff", *given).json["pending"]) == len(labelled)
    preview = scene.command("diff", *given, "--create-namespaces", code=1)
    assert scene.command("sync", *given, "--create-namespaces").changes == preview.changes
    assert {ns: cluster.labels(ns) for ns in expected} == expected
    scene.command("diff", *given, code=0)
    assert (len(files), len(labelled), len(expected), len(preview.changes)) == (29, 14, 10, 11)

    file, options = min(labelled.items())
    ns, original = options["defaultNamespace"], file.read_text()
    file.write_text(original.replace("namespaceLabels:\n", f"namespaceLabels:\n  {ENFORCE}: baseline\n", 1))
    assert scene.command("sync", *given).changes == [("add", ENFORCE, None, "baseline")]
    assert cluster.labels(ns)[ENFORCE] == "baseline"
    file.write_text(original)
    assert scene.command("sync", *given).changes == [("prune", ENFORCE, "baseline", None)]
    assert cluster.labels(ns) == expected[ns]
