import re
from pathlib import Path

import fleetns
from fleetns._bundle.clusters import this_cluster
from fleetns._bundle.policy import admit
from fleetns._bundle.reader import RepoReader
from fleetns._sources.configuration import load_configuration
from tests.support.trees import MemoryTree

DOCS = Path(__file__).parents[2] / "docs/reference"


def examples(page):
    """The YAML blocks of a page, by the file name in the comment that each starts with."""
    blocks = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return {block.partition("\n")[0].removeprefix("# "): block for block in blocks}


def test_the_examples_of_both_pages_work_together(tmp_path):
    for name, text in examples("configuration.md").items():
        (tmp_path / name).write_text(text)
    configuration = load_configuration([tmp_path])
    assert configuration.warnings == ()
    assert configuration.pod_security.ignores("kube-system")
    repo = admit(configuration.repos[0], configuration)
    assert repo.policy.service_account == "deployer"

    cluster = this_cluster(configuration, name=None, labels={}, groups=())
    (chart,) = fleetns.render(config=[tmp_path], name="helmop.cache").bundles
    assert (chart.namespace, chart.service_account) == ("cache", "deployer")
    reading = RepoReader().read(MemoryTree(examples("fleet-yaml.md")), repo, cluster)
    (warning,) = reading.errors + reading.warnings
    assert str(warning) in " ".join((DOCS / "fleet-yaml.md").read_text().split())
    assert {bundle.namespace: bundle.labels for bundle in reading.bundles} == {
        "web": {"pod-security.kubernetes.io/enforce": "restricted", "team": "storefront"},
        "billing": {"cluster": "east", "region": "eu-1"},
    }
