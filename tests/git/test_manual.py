import re
from pathlib import Path

from fleetns._git.access import Access
from fleetns._sources.configuration import load_configuration
from tests.git.helpers import content
from tests.support.gitservers import serve_https


def test_the_example_in_the_manual_fetches(repo, clone, tmp_path):
    (example,) = re.findall(
        r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/reference/git.md").read_text(), re.S
    )
    (tmp_path / "config.yaml").write_text(example)
    configuration = load_configuration([tmp_path / "config.yaml"])
    (git_repo,), (secret,) = configuration.repos, configuration.secrets
    assert git_repo.spec.client_secret_name == secret.metadata.name
    with serve_https(repo, auth=("robot", "example-token")) as server:
        access = Access(server.url, secret.type, secret.values, ca_bundle=server.ca_pem)
        assert content(clone.fetch(access, branch=git_repo.spec.branch)) == "one"
