"""Commands that need no cluster, and bad input. Each run is of the installed command, from a cold start."""

import subprocess
import sys

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.support.gitservers import serve_http
from tests.support.scene import ENFORCE, ROOT, BundleRepo, fleet_object, fleetns, settings


@pytest.fixture
def repo(tmp_path):
    return BundleRepo(tmp_path / "repo", "repo")


def write_config(repo, *documents):
    (repo.path.parent / "config.yaml").write_text(yaml.safe_dump_all(documents))
    return "--config", repo.path.parent / "config.yaml"


def test_render_has_the_promised_fields():
    result = fleetns(
        "render", ROOT / "bundles", "--cluster-label", "env=prod", "--path", "payments", "-o", "json"
    ).json
    in_file = {"field": "label", "file": "payments/fleet.yaml"}
    assert result == {
        "bundles": [
            {
                "name": "bundles-payments",
                "repo": "bundles",
                "path": "payments",
                "namespace": "payments",
                "serviceAccount": "payments-team",
                "labels": {"team": "payments", "tier": "critical"},
                "annotations": {},
                "paused": False,
                "keepResources": False,
                "origins": [
                    {**in_file, "key": "team", "line": 5, "customization": None},
                    {**in_file, "key": "tier", "line": 13, "customization": "production"},
                ],
            }
        ],
        "warnings": [],
        "errors": [],
    }


def test_render_does_not_import_the_kubernetes_client(repo):
    repo.commit()
    command = [sys.executable, "-X", "importtime", "-m", "fleetns", "render", repo.url]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pydantic" in imported and "kubernetes" not in imported


def test_a_directory_and_each_kind_of_revision_read_alike(repo):
    repo.bundle("app", "web", {"a": "old"})
    commit = repo.commit()
    repo.git("tag", "v1")
    repo.git("branch", "stable")
    expected = fleetns("render", repo.path, "-o", "json", code=0).json
    repo.bundle("app", "web", {"a": "new"})
    repo.commit()
    for flags in (("--branch", "stable"), ("--revision", "v1"), ("--revision", commit)):
        assert fleetns("render", repo.url, *flags, "-o", "json", code=0).json == expected
    assert "a = new" in fleetns("render", repo.url).out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(repo, encoding):
    repo.bundle("app", "web", {"a": "1"}, {"b": "é"})
    config = write_config(repo, repo.git_repo(serviceAccount="tenant"))
    clean = fleetns("render", repo.path, *config, code=0).out
    for file in (repo.path / "app/fleet.yaml", config[1]):
        text = (
            file.read_text()
            .replace("namespaceLabels", "NamespaceLabels")
            .replace("serviceAccount", "serviceaccount")
        )
        file.write_text(text, encoding, newline="\r\n")
    assert fleetns("render", repo.path, *config, code=0).out == clean


def test_a_gitrepos_secret_is_not_sent_to_a_source_on_another_host(repo):
    repo.commit()
    data = {"type": "kubernetes.io/basic-auth", "stringData": {"username": "bot", "password": "secret"}}
    secret = {**fleet_object("Secret", "git", **data), "apiVersion": "v1"}
    with serve_http(repo, auth=("bot", "secret")) as server:
        for url, code in ((server.url, 0), ("https://git.example.com/repo.git", 2)):
            config = write_config(repo, repo.git_repo(repo=url, clientSecretName="git"), secret)
            fleetns("render", server.url, *config, code=code)


@pytest.mark.parametrize(
    ("text", "code", "remedy"),
    [
        ("namespaceLabels:\nteam: shop\n", 0, "Indent it under namespaceLabels"),
        ("namespaceAnnotations:\n  a: b\nexample.com/c: d\n", 0, "Indent it under namespaceAnnotations"),
        ("namespaceLabels: {podsecurity.kubernetes.io/enforce: restricted}\n", 0, f"Did you mean {ENFORCE}"),
        ("defaultNamespce: web\nnamespaceLabels: {a: b}\n", 2, "Did you mean defaultNamespace"),
        ("serviceAcount: tenant\nnamespaceLabels: {a: b}\n", 2, "Did you mean serviceAccount"),
        ("defaultNamespce: web\n", 0, "Did you mean defaultNamespace"),
    ],
)
def test_everyday_slips_are_caught(repo, text, code, remedy):
    repo.write("fleet.yaml", text)
    assert remedy in fleetns("render", repo.path, code=code).err


class TestPreview:
    @pytest.fixture
    def config(self, repo):
        prod = {"clusterSelector": {"matchLabels": {"env": "prod"}}}
        repo.bundle("web", "web", {ENFORCE: "restricted"})
        repo.commit()
        repo.bundle(
            "web",
            "web",
            {ENFORCE: "restricted"},
            targetCustomizations=[{**prod, "namespaceLabels": {ENFORCE: "baseline"}}],
        )
        clusters = [fleet_object("Cluster", name) for name in ("prod-1", "prod-2", "dev-1")]
        for cluster in clusters:
            cluster["metadata"]["labels"] = {"env": cluster["metadata"]["name"][:-2]}
        return repo.git_repo(
            repo="https://git.example.com/r", clientSecretName="s", targets=[{"clusterSelector": {}}]
        ), *clusters

    def test_clusters_that_change_alike_are_shown_once(self, repo, config):
        arguments = "diff", ".", "--base", "HEAD", *write_config(repo, *config)
        assert fleetns(*arguments, cwd=repo.path, code=1).out.splitlines() == [
            "Clusters prod-1, prod-2",
            "",
            "web",
            "  repo-web",
            f"    ~ label {ENFORCE}: restricted -> baseline  [weakening]",
            "",
            "1 to update in 1 namespace, on 2 of 3 clusters; pod security: 1 weakening.",
        ]
        result = fleetns(*arguments, "-o", "json", cwd=repo.path, code=1).json
        assert [change["clusters"] for change in result["changes"]] == [["prod-1", "prod-2"]]
        fleetns(*arguments, "--cluster-name", "dev-1", cwd=repo.path, code=0)

    def test_the_floor_is_checked(self, repo, config):
        config = write_config(repo, *config, settings(podSecurity={"floor": "restricted"}))
        assert "below the floor" in fleetns("diff", repo.path, "--base", "HEAD", *config, code=2).err

    def test_a_deleted_bundle_is_pruned_and_a_renamed_one_is_no_change(self, repo):
        repo.bundle("old", "web", {"a": "1"})
        repo.bundle("gone", "db", {"b": "1"})
        repo.commit()
        repo.git("mv", "old", "new")
        repo.remove("gone")
        assert fleetns("diff", "--base", "HEAD", "-o", "json", cwd=repo.path, code=1).changes == [
            ("prune", "b", "1", None)
        ]

    def test_hostile_text_stays_text(self, repo):
        hostile = "a|b\\|`` <img src=x> [x](http://x) @team\n# h \x1b[2J\u202e"
        repo.commit()
        repo.bundle("app", "web", annotations={"note": hostile})
        arguments = "diff", repo.path, "--base", "HEAD"
        coloured = fleetns(*arguments, code=1, FORCE_COLOR="1").out
        assert "\x1b[32m+ annotation" in coloured and "\x1b[2J" not in coloured and "\u202e" not in coloured
        html = MarkdownIt().enable("table").render(fleetns(*arguments, "-o", "markdown", code=1).out)
        assert html.count("<td>") == 8 and not any(tag in html for tag in ("<img", "<a ", "<h1"))
        assert "<code>repo-app</code>" in html


@pytest.mark.parametrize(
    ("arguments", "cause", "remedy"),
    [
        (["render", "missing"], "missing", "directory"),
        (["render", "http://user:hunter2@127.0.0.1:1/r.git"], "cannot fetch", "Check"),
        (["render", ".", "--config", "missing.yaml"], "missing.yaml", ""),
        (["render", ".", "--name", "Not A Name"], "not a Kubernetes name", "lower-case"),
        (["render", ".", "--cluster-label", "x"], "KEY=VALUE", ""),
        (["diff", ".", "--base", "nowhere"], "no such revision", "fetch"),
        (["diff"], "nothing says", "SOURCE"),
        (["diff", "."], "no kubeconfig", "--kubeconfig"),
        (["status", "--kubeconfig", "app/fleet.yaml"], "cannot use the kubeconfig", "kubectl config"),
        (["sync", ".", "--kubeconfig", "../dead"], "cannot reach the API server", "Check that it is up"),
        (["sync", ".", "--kubeconfig", "../dead", "--context", "other"], "other", "--context"),
    ],
)
def test_bad_input_exits_2_with_cause_and_remedy(repo, arguments, cause, remedy):
    repo.bundle("app", "web", {"a": "1"})
    repo.commit()
    dead = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "c", "user": {"token": "hunter2"}}],
    }
    (repo.path.parent / "dead").write_text(yaml.safe_dump(dead))
    run = fleetns(*arguments, cwd=repo.path, code=2)
    assert cause in run.err and remedy in run.err and "hunter2" not in run.text


def test_help_version_and_completion():
    assert fleetns("--version", code=0).out.startswith("fleetns 0.")
    assert "--prune-leftovers" in fleetns("sync", "--help", code=0).out
    assert "_FLEETNS_COMPLETE" in fleetns("completion", "bash", code=0).out
    typed = {"_FLEETNS_COMPLETE": "bash_complete", "COMP_WORDS": "fleetns diff --ba", "COMP_CWORD": "2"}
    assert fleetns(code=0, **typed).out.strip() == "plain,--base"
