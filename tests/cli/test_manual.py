"""The demo, the docs' examples, and the package as it is installed."""

import dataclasses
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

import fleetns as library
from fleetns._cli import fleetns as command
from fleetns._model.reasons import Reason
from fleetns._plan.desired import DesiredState
from fleetns._sidecar.metrics import Metrics, ShieldMetrics
from fleetns._status.health import Health
from fleetns.testing import find_program
from tests.support.repos import Repo
from tests.support.scene import COMMAND, ENFORCE, ROOT, environment, fleetns, install_crds, installed_fleetns

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_demo_tells_its_story_and_the_guide_quotes_it():
    out = installed_fleetns("demo", code=0).out
    assert blocks("docs/try-it.md", "console")[0] in out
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


@pytest.fixture
def typed(scene, cluster):
    """Runs a line as it stands, in a repo, with the default agent namespace."""
    path = os.pathsep.join([str(COMMAND.parent), str(find_program("kubectl").parent), os.environ["PATH"]])
    env = environment(PATH=path, KUBECONFIG=str(cluster.plane.kubeconfig))

    def run(line, code=0):
        done = subprocess.run(
            ["bash", "-c", line], cwd=scene.repo.path, env=env, capture_output=True, text=True
        )
        assert done.returncode == code, line + done.stderr
        return done.stdout

    for name in ("cattle-fleet-system", "web"):
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    install_crds(cluster)
    return run


def test_the_guide_to_trying_it(scene, cluster, typed):
    scene.repo.write("web/fleet.yaml", *blocks("docs/try-it.md", "yaml"))
    scene.repo.commit()
    *trial, undo = "".join(blocks("docs/try-it.md", "sh")).splitlines()
    for line in trial:
        typed(line, code=1 if line.startswith("fleetns diff . --name") else 0)
    assert cluster.owners("web", "team") == {"fleetns/my-repo/my-repo-web"}
    for line in "".join(blocks("docs/missing-label.md", "sh")).splitlines():
        assert "my-repo-web" in typed(line)
    typed(undo)
    assert (cluster.labels("web")["team"], cluster.owners("web", "team")) == ("storefront", set())


def test_the_guide_to_a_missing_label_quotes_status(scene, typed):
    scene.repo.write(
        "web/fleet.yaml",
        f"defaultNamespace: web\nnamespaceLabels:\n  team: web\n  {ENFORCE}: restricted\n"
        "targetCustomizations:\n  - name: prod\n    clusterSelector: {matchLabels: {env: prod}}\n"
        "    namespaceLabels: {tier: gold}\n",
    )
    typed("fleetns sync . --name shop --cluster-label env=dev")
    typed(f"kubectl label --overwrite namespace web {ENFORCE}=privileged")
    printed = typed(blocks("docs/missing-label.md", "sh")[0], code=1)
    typed("fleetns release shop")
    assert printed.startswith(blocks("docs/missing-label.md", "console")[0])
    named = re.findall(r"`([A-Z]\w+)`", "".join(re.findall(r"^\|.*", page("docs/missing-label.md"), re.M)))
    assert named and set(named) <= set(Reason)


def test_the_python_examples():
    script = "".join(blocks("docs/reference/library.md", "python"))
    assert "'tier': 'critical'" in subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT, text=True
    )


def test_help_groups_every_command_by_job():
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", fleetns("--help", code=0).out, re.M)
    jobs = {job: re.findall(r"^  (\w+)", rows, re.M) for job, rows in sections if job != "Options"}
    assert jobs["Roll out Pod Security"] == ["audit", "suggest"]
    assert jobs["Find out what is wrong"] == ["status", "doctor"]
    assert sorted(name for names in jobs.values() for name in names) == sorted(command.commands)
    assert not any("..." in rows for _, rows in sections)


def test_every_command_flag_result_and_metric_describes_itself():
    """The manual sends its readers to --help, help() and /metrics."""
    for each in command.commands.values():
        flags = [flag for flag in each.params if isinstance(flag, click.Option) and not flag.hidden]
        assert all(described.help for described in (each, *flags)), each.name
    for name in library.__all__:
        if inspect.isfunction(kind := getattr(library, name)) or dataclasses.is_dataclass(kind):
            # A dataclass with no docstring is given its signature as one.
            assert not kind.__doc__.startswith(f"{kind.__name__}("), name
    registry = Metrics(DesiredState, Health, dry_run=False).registry
    ShieldMetrics(registry)
    ours = [metric for metric in registry.collect() if metric.name.startswith("fleetns_")]
    assert ours and all(metric.documentation.endswith(".") for metric in ours)


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_the_commands_and_flags_that_a_page_names_exist(file):
    for name, rest in re.findall(r"(?:`|^|\$ |\| )fleetns ([a-z]+)([^`|\n]*)(?=`|\||$)", code_of(file), re.M):
        known = {"--help", *(spelling for flag in command.commands[name].params for spelling in flag.opts)}
        assert set(re.findall(r"(?<= )--?[a-z][\w-]*", rest)) <= known, name + rest


def code_of(file):
    text = file.read_text()
    typed = re.findall(r"```sh\n(.*?)```", text, re.DOTALL) + re.findall(r"^\$ .*", text, re.M)
    return "\n".join(typed + re.findall(r"`fleetns [^`\n]*`", text))


def links(file):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
        yield (file.parent / path).resolve() if path else file, anchor


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_lead_somewhere(file):
    for target, anchor in links(file):
        assert target.exists(), target
        if anchor:
            prose = re.sub(r"```.*?```", "", target.read_text(), flags=re.DOTALL)
            headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert {each.resolve() for each in others} <= {target for target, _ in links(readme)}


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
