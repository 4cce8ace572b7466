"""Every fleet.yaml of a production repository, lsst-it/k8s-cookbook, in each way that people write one."""

import json
import re
import tarfile
from codecs import BOM_UTF8
from difflib import SequenceMatcher

import pytest
import yaml

from fleetns.testing import ControlPlane
from tests.support.cluster import Cluster
from tests.support.fleet import REAL_DATA
from tests.support.repos import Repo
from tests.support.scene import ENFORCE, fleet_object
from tests.support.suggestions import AUDIT, WARN, cron_job, differing, namespace_of, rendered, suggest

ARCHIVE = REAL_DATA / "k8s-cookbook.tar.gz"

pytestmark = pytest.mark.skipif(
    not ARCHIVE.is_file(), reason="there is no copy of k8s-cookbook beside the checkout"
)

_LABELS = re.compile(rb"^namespaceLabels:\n(?:  .*\n)*", re.MULTILINE)


def unlabelled(content):
    return _LABELS.sub(b"", content)


def anchored(content):
    """The labels have an anchor, and merge another."""
    own = b"".join(_LABELS.findall(content)).partition(b"\n")[2]
    return unlabelled(content) + b"annotations: &x {team: a}\nnamespaceLabels: &y\n  <<: *x\n" + own


def at_baseline(content):
    levels = f"  {ENFORCE}: 'baseline' # for now\n  {WARN}: baseline\n  {AUDIT}: \"baseline\"\n"
    return unlabelled(content) + f"namespaceLabels:\n{levels}".encode()


VARIANTS = {
    "as it is": lambda content: content,
    "CRLF": lambda content: content.replace(b"\n", b"\r\n"),
    "BOM": lambda content: BOM_UTF8 + content,
    "no line end": lambda content: content.rstrip(b"\n"),
    "flow": lambda content: yaml.safe_dump(yaml.safe_load(content), default_flow_style=True).encode(),
    "JSON": lambda content: json.dumps(yaml.safe_load(content), indent=2).encode(),
    "anchors": anchored,
    "no namespaceLabels": unlabelled,
    "at baseline": at_baseline,
}


@pytest.fixture(scope="module")
def originals():
    with tarfile.open(ARCHIVE) as archive:
        members = [each for each in archive if each.isfile() and each.name.endswith("/fleet.yaml")]
        assert len(members) == 59
        return [archive.extractfile(each).read() for each in members]


@pytest.fixture(scope="module")
def namespaces(plane, originals):
    return [namespace_of(Cluster(plane), "restricted") for _ in originals]


def changes(old, new):
    """The words that went, and those that came."""
    old, new = (re.findall(rb"[\w./-]+|\r\n|[^\w]", each, re.DOTALL) for each in (old, new))
    old, new = differing(old, new)
    differences = [
        each for each in SequenceMatcher(None, old, new, False).get_opcodes() if each[0] != "equal"
    ]
    return (
        {word for _, i, j, _, _ in differences for word in old[i:j]},
        {word for _, _, _, i, j in differences for word in new[i:j]},
    )


@pytest.mark.parametrize(
    "turn", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, len(VARIANTS)))]
)
def test_every_file(turn, scene, originals, namespaces):
    """Each turn has every file and every variant, and all turns together have every pair."""
    variants = {f"b{n}": [*VARIANTS][(n + turn) % len(VARIANTS)] for n in range(len(originals))}
    repo, files = scene.repo, {path: VARIANTS[variants[path]](originals[int(path[1:])]) for path in variants}
    for path, content in files.items():
        repo.write(f"{path}/fleet.yaml", content)
    # The server is shared, so each has a namespace of its own.
    specs = (
        {"repo": repo.url, "paths": [p], "targetNamespace": ns}
        for p, ns in zip(files, namespaces, strict=True)
    )
    config = scene.configure(*(fleet_object("GitRepo", spec["paths"][0], spec=spec) for spec in specs))
    before = rendered(repo.path)
    assert before.keys() == files.keys()

    for flags in ([], ["--enforce"]):
        repo.git("apply", stdin=suggest(repo.path, *config, *scene.where(), *flags, code=1).patch)
    for flags in ([], ["--enforce"]):
        assert (
            "0 files to raise, 0 skipped" in suggest(repo.path, *config, *scene.where(), *flags, code=0).err
        )

    levels = dict.fromkeys((WARN, AUDIT, ENFORCE), "restricted")
    assert rendered(repo.path) == {path: labels | levels for path, labels in before.items()}
    words = {each.encode() for each in (*levels, "restricted", "namespaceLabels", *' :,{}"')}
    for path, old in files.items():
        variant = variants[path]
        new = (repo.path / path / "fleet.yaml").read_bytes()
        gone, added = changes(old, new)
        assert gone == ({b"baseline"} if variant == "at baseline" else set()), path
        assert added - words <= {b"\r\n" if variant == "CRLF" else b"\n"}, path
        old_value = yaml.load(old, yaml.CSafeLoader)
        labels = old_value.get("namespaceLabels", {}) | levels
        assert yaml.load(new, yaml.CSafeLoader) == old_value | {"namespaceLabels": labels}, path
        if variant == "JSON":
            json.loads(new)


@pytest.mark.long
def test_its_own_layout_in_which_clusters_share_files_by_symlink(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    repo, objects, names = Repo(tmp_path / "k8s-cookbook"), [], []
    for file in sorted(repo.path.glob("fleet/lib/fleet-conf/overlays/*/gitrepo-*.yaml")):
        git_repo = yaml.safe_load(file.read_text())
        # Each site has a Rancher of its own, and so the same names again.
        metadata = git_repo["metadata"]
        metadata["namespace"] = workspace = f"{metadata['namespace']}-{file.parent.name}"
        shown = "local" if metadata["name"] == "rancher" else metadata["name"]
        names.append(f"{shown}-{file.parent.name}")
        objects += [git_repo, cluster := fleet_object("Cluster", names[-1], workspace, spec={})]
        cluster["metadata"]["labels"] = {
            "management.cattle.io/cluster-display-name": shown,
            "site": file.parent.name,
        }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump_all(objects))
    files = [yaml.safe_load(each.read_text()) for each in repo.path.glob("fleet/lib/*/fleet.yaml")]

    with ControlPlane() as plane:
        for name in {each.get("defaultNamespace", "default") for each in files}:
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            Cluster(plane).apply(namespace, cron_job("restricted", name))
        kubeconfig = json.loads(plane.kubeconfig.read_text())
        kubeconfig["contexts"] = [kubeconfig["contexts"][0] | {"name": name} for name in names]
        (tmp_path / "contexts").write_text(json.dumps(kubeconfig))
        given = repo.path, "--config", tmp_path / "config.yaml", "--kubeconfig", tmp_path / "contexts"
        every = "--contexts", "*", "--timeout", "2m"

        assert "were not read" in suggest(*given, "--context", "yagan-cp", code=0).err
        result = suggest(*given, *every, code=1)
        repo.git("apply", stdin=result.patch)
        suggest(*given, *every, code=0)
    assert b"+++ b/fleet/lib/cert-manager/fleet.yaml" in result.patch
