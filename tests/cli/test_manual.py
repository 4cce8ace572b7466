"""The demo, the docs' examples, and the package as it is installed."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

import fleetns as library
from fleetns._cli import fleetns as command
from fleetns._plan.desired import DesiredState
from fleetns._sidecar.metrics import Metrics
from fleetns._status.health import Health
from fleetns.testing import find_program
from tests.support.repos import Repo
from tests.support.scene import COMMAND, ENFORCE, ROOT, environment, fleet_object, fleetns, installed_fleetns

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_demo_tells_its_story_and_the_readme_quotes_it():
    out = installed_fleetns("demo", code=0).out
    assert blocks("README.md", "console")[0] in out
    for moment in (
        '403 pods "node-exporter" is forbidden',
        "201 Created",
        "- label team: platform",
        "payments-team may not patch namespace storefront",
        "202 fetching",
        "bundles  yes    3/3",
        "MutatingWebhookConfiguration fleetns-shield",
        "the real update deletes:\n  nothing",
        f"cost-center=42\n  {ENFORCE}=baseline",
        f"The server answers:\n  name=checkout\n  {ENFORCE}=restricted",
        'violates PodSecurity "restricted:latest"',
        "from restricted by CronJob/settle",
        f"+  {ENFORCE}: baseline",
        'violates PodSecurity "baseline:latest"',
        "below the floor",
    ):
        assert moment in out
        out = out.partition(moment)[2]


def test_the_shell_examples(scene, cluster):
    """Typed as they stand, with the default agent namespace."""
    repo = scene.repo
    for name in ("cattle-fleet-system", "web"):
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    repo.bundle("web", "web", {"a": "1"})
    repo.bundle("db", cluster.namespace(), {"a": "1"})
    repo.write("fleet-config/cluster.yaml", str(fleet_object("Cluster", "one")))
    repo.git("update-ref", "refs/remotes/origin/main", repo.commit())
    path = os.pathsep.join([str(COMMAND.parent), str(find_program("kubectl").parent), os.environ["PATH"]])
    env = environment(PATH=path, KUBECONFIG=str(cluster.plane.kubeconfig))
    script = [
        "fleetns crds | kubectl apply --server-side --force-conflicts -f -",
        "kubectl wait --for=condition=Established crd --all",
        *blocks("README.md", "sh")[1].splitlines(),
        *"".join(blocks("docs/status.md", "sh") + blocks("docs/commands.md", "sh")).splitlines(),
    ]
    for line in script:
        done = subprocess.run(["bash", "-c", line], cwd=repo.path, env=env, capture_output=True, text=True)
        assert done.returncode == (1 if line.startswith("fleetns diff . --name") else 0), line + done.stderr
    assert (cluster.labels("web"), cluster.owners("web", "a")) == ({"a": "1"}, set())
    assert "No changes" in (repo.path / "comment.md").read_text()


def test_the_python_examples():
    script = "".join(blocks("docs/library.md", "python"))
    assert "'tier': 'critical'" in subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT, text=True
    )


def test_every_command_flag_field_and_metric_is_documented():
    commands, manual = page("docs/commands.md"), "".join(each.read_text() for each in PAGES)
    for name, each in command.commands.items():
        assert f"`{name}`" in commands
        if name in ("render", "diff", "sync", "run", "status"):
            assert all(any(spelling in manual for spelling in flag.opts) for flag in each.params)
    for name in library.__all__:
        if dataclasses.is_dataclass(kind := getattr(library, name)):
            fields = ", ".join(f"`{field.name}`" for field in dataclasses.fields(kind))
            assert f"| `{name}` | {fields} |" in page("docs/library.md")
    metrics = Metrics(DesiredState, Health, dry_run=False).registry.collect()
    ours = [metric.name for metric in metrics if metric.name.startswith("fleetns_")]
    assert ours and all(name in page("docs/alerts.md") for name in ours)


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
        target = file.parent / path if path else file
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_it_installs_from_a_git_url_and_runs_outside_the_checkout(tmp_path):
    """pip builds a wheel on the way. The dependencies are borrowed from this environment."""
    origin, site = Repo(tmp_path / "origin"), tmp_path / "site"
    origin.git(
        "--work-tree", ROOT, "add", "agent", "bundles", "deploy", "pyproject.toml", "README.md", "LICENSE"
    )
    origin.git("commit", "--message", "release")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", site, f"git+{origin.url}"], check=True)

    def installed(*arguments):
        # -S keeps the editable install out of sight.
        env = environment(PYTHONPATH=os.pathsep.join([str(site), str(Path(click.__file__).parents[1])]))
        command = [sys.executable, "-S", site / "bin/fleetns", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    assert "3 bundles" in installed("render", site / "fleetns/_data/bundles")
    assert installed("crds") == fleetns("crds").out
    assert installed("shield") == fleetns("shield").out
    assert (site / "fleetns/py.typed").is_file()
