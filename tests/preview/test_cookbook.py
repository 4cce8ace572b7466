"""A production repository, lsst-it/k8s-cookbook, where a copy lies beside the checkout."""

import tarfile

import pytest
import yaml
from jsonschema import Draft7Validator

from tests.support.fleet import REAL_DATA
from tests.support.repos import Repo
from tests.support.scene import ENFORCE, fleetns, installed_fleetns

ARCHIVE = REAL_DATA / "k8s-cookbook.tar.gz"
GIT_REPOS = "fleet/lib/fleet-conf/overlays"

pytestmark = pytest.mark.skipif(
    not ARCHIVE.is_file(), reason="there is no copy of k8s-cookbook beside the checkout"
)


@pytest.fixture
def cookbook(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    repo = Repo(tmp_path / "k8s-cookbook")
    repo.commit()
    return repo


def edit(repo, path, old, new):
    text = (repo.path / path).read_text()
    assert old in text
    repo.write(path, text.replace(old, new, 1))


def clusters_with(repo, bundle):
    """By the directories that link to it, each of which one GitRepo reads."""
    places = (each.parts[-4:-1] for each in repo.path.glob(f"fleet/s/*/c/*/{bundle}"))
    return sorted(f"{site}/local" if name == "rancher" else name for site, _, name in places)


def test_one_command_previews_its_twenty_gitrepos(cookbook):
    command = "diff", "--base", "master", "--config", GIT_REPOS
    assert fleetns(*command, cwd=cookbook.path, code=0).text == "No changes on 20 implied clusters.\n"
    edit(cookbook, "fleet/lib/metallb/fleet.yaml", 'discover: "true"', 'discover: "false"')
    edit(cookbook, "fleet/lib/mimir/fleet.yaml", "Labels:\n", f"Labels:\n  {ENFORCE}: privileged\n")
    edit(cookbook, f"{GIT_REPOS}/dev/gitrepo-kona.yaml", "  paths:\n", "  paths:\n    - fleet/lib/gnocpush\n")
    found = installed_fleetns(*command, "-o", "json", cwd=cookbook.path, code=1).json
    assert [(each["namespace"], each["new"], each["clusters"]) for each in found["changes"]] == [
        ("mimir", "privileged", clusters_with(cookbook, "mimir")),
        ("metallb-system", "false", clusters_with(cookbook, "metallb")),
        ("gnocpush", "true", ["kona"]),
    ]
    assert (found["warnings"], found["errors"], found["unchecked"]) == ([], [], [])
    one = fleetns(*command[:-1], f"{GIT_REPOS}/dev/gitrepo-ruka.yaml", cwd=cookbook.path, code=1).out
    assert one.startswith("Cluster ruka\n") and "1 to add, 1 to update in 2 namespaces" in one


def test_every_fleet_file_is_valid_by_the_schema(cookbook):
    validator = Draft7Validator(fleetns("schema", "fleet").json)
    files = [yaml.safe_load(each.read_text()) for each in cookbook.path.glob("fleet/lib/*/fleet.yaml")]
    assert len(files) == 59
    for file in files:
        validator.validate(file)
        assert not validator.is_valid(file | {"namespaceLabels": {ENFORCE: "restriced"}})
