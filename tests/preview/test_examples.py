"""The GitLab CI example, the pre-commit hooks, and the guide's commands."""

import os
import re
import subprocess

import pytest
import yaml

from tests.preview.helpers import borrowing_dependencies, git_repo, write
from tests.support.repos import Repo, git_environment
from tests.support.scene import COMMAND, ENFORCE, ROOT

GUIDE = (ROOT / "docs/pull-requests.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def shell(script, repo, **variables):
    path = os.pathsep.join([str(COMMAND.parent), os.environ["PATH"]])
    env = git_environment() | {"PATH": path} | variables
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=repo.path,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.fixture(autouse=True)
def fork_point(repo):
    for name in ("ash", "birch"):
        write(repo, f"fleet-config/{name}.yaml", git_repo(name, {"clusterName": name}, paths=["apps"]))
    repo.bundle("apps/web", "web", {ENFORCE: "restricted"})
    repo.bundle("apps/db", "db", {"team": "data"})
    return repo.commit()


def test_the_guides_examples(repo, fork_point):
    repo.git("update-ref", "refs/remotes/origin/main", fork_point)
    repo.bundle("apps/web", "web", {ENFORCE: "baseline"})
    entry = {"clusterName": "birch", "namespaceLabels": {"team": "platform"}}
    repo.bundle("apps/db", "db", {"team": "data"}, targetCustomizations=[entry])
    command, _, printed = blocks("console")[0].removeprefix("$ ").partition("\n")
    assert shell(command, repo).stdout == printed
    for line in "".join(blocks("sh")).splitlines():
        assert shell(line, repo).returncode == ("--fail-on weakening" in line), line
    assert blocks("yaml")[0] in (ROOT / "examples/github-workflow.yml").read_text()


@pytest.mark.parametrize("is_merged_result", [pytest.param(False, marks=pytest.mark.long), True])
def test_the_gitlab_job(repo, fork_point, is_merged_result):
    job = yaml.safe_load((ROOT / "examples/gitlab-ci.yml").read_text())["namespaces"]
    repo.bundle("apps/db", "db", {"team": "theirs"})
    target = repo.commit()
    repo.git("switch", "--create", "topic", target if is_merged_result else fork_point)
    variables = {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": fork_point,
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": target if is_merged_result else "",
    }
    for labels, code in (({ENFORCE: "restricted", "mine": "1"}, 0), ({"mine": "1"}, 1)):
        repo.bundle("apps/web", "web", labels)
        assert shell("\n".join(job["script"]), repo, **variables).returncode == code
        (report,) = ((repo.path / path).read_text() for path in job["artifacts"]["paths"])
        assert "`mine`" in report and "theirs" not in report


def test_pre_commit_takes_the_hooks(repo, tmp_path):
    home = str(tmp_path / "pre-commit")
    done = shell(f"pre-commit validate-manifest {ROOT}/.pre-commit-hooks.yaml", repo, PRE_COMMIT_HOME=home)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.long
def test_pre_commit_installs_the_hooks_from_a_git_url_and_they_stop_a_commit(repo, tmp_path):
    origin = Repo(tmp_path / "origin")
    shipped = "agent", "bundles", "deploy", "pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"
    origin.git("--work-tree", ROOT, "add", *shipped)
    origin.git("commit", "--message", "release")
    (config,) = (yaml.safe_load(each) for each in blocks("yaml") if each.startswith("repos:"))
    config["repos"][0] |= {"repo": origin.url, "rev": origin.git("rev-parse", "HEAD")}
    config["repos"][0]["hooks"].append({"id": "fleetns-render"})
    write(repo, ".pre-commit-config.yaml", config)
    repo.commit()
    variables = borrowing_dependencies() | {"HOME": str(tmp_path), "PRE_COMMIT_HOME": str(tmp_path / "cache")}
    assert shell("pre-commit install", repo, **variables).returncode == 0

    def commit():
        done = shell("git commit --all --message change", repo, **variables)
        return done.returncode, re.findall("Passed|Failed", done.stdout), done.stdout

    repo.bundle("apps/db", "db", {"team": "platform"})
    code, results, out = commit()
    assert (code, results) == (0, ["Passed"] * 2) and "Clusters ash, birch" in out, out
    assert list((tmp_path / "cache").glob("*/py_env*/bin/fleetns"))
    for text, said in (
        (f"namespaceLabels: {{{ENFORCE}: restriced}}", "restricted?"),
        ("pased: true", "paused?"),
    ):
        repo.write("apps/db/fleet.yaml", text)
        code, results, out = commit()
        assert (code, results) == (1, ["Failed"] * 2) and f"Did you mean {said}" in out, out
