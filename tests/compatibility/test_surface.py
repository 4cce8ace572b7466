"""All that version 0.1.0 offered to scripts, alerts, programs and Helm is still offered."""

import ast
from pathlib import Path

import pytest
import yaml

import fleetns
from tests.compatibility import surface
from tests.support.chart import IMAGE, render_chart
from tests.support.scene import settings

SURFACE = Path(__file__).with_name("0.1.0") / "surface"


def released(name):
    return set((SURFACE / f"{name}.txt").read_text().splitlines())


def lost(name, offered):
    return sorted(released(name) - set(offered))


def test_commands_and_flags():
    commands = {line.partition(" -")[0] for line in released("flags")}
    assert lost("flags", (flag for command in commands for flag in surface.flags(command))) == []


def test_json_fields(scene):
    assert lost("json", surface.json_fields(scene)) == []


def test_metrics(scene):
    assert lost("metrics", surface.metrics(scene.sidecar(*scene.configure(settings())))) == []


def test_reasons():
    trees = [ast.parse(path.read_text()) for path in Path(fleetns.__file__).parent.rglob("*.py")]
    constants = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    assert lost("reasons", constants) == []


def test_the_librarys_names_signatures_and_results():
    assert lost("library", surface.exports()) == []


def test_the_librarys_keyword_arguments(scene, cluster):
    options = yaml.safe_load((SURFACE / "options.yaml").read_text())
    ns, repo = cluster.namespace(), scene.repo
    repo.bundle("app", ns)
    base = repo.commit()
    repo.bundle("app", ns, {"a": "1"})
    where = {**options["cluster"], **scene.options()}
    every = {**options["input"], **where, "name": repo.name}
    assert [bundle.labels for bundle in fleetns.render(repo.path, **every).bundles] == [{"a": "1"}]
    assert [change.key for change in fleetns.compare(repo.path, base=base, **every).changes] == ["a"]
    for call in (fleetns.diff, fleetns.sync):
        assert [change.key for change in call(repo.path, **every).changes] == ["a"]
    assert [note.reason for note in fleetns.release(repo.name, **where).notes] == ["Released"]
    with fleetns.Agent(repo.path, **every) as agent:
        assert agent.wait_until_ready(20)


def test_an_error_lists_its_problems(tmp_path):
    with pytest.raises(fleetns.FleetnsError) as raised:
        fleetns.render(tmp_path, name="Not a name")
    assert [problem.reason for problem in raised.value.problems] == ["Usage"]


def test_chart_values():
    assert lost("chart", surface.chart_values()) == []
    defaults = yaml.safe_load((SURFACE / "values.yaml").read_text())
    assert "Deployment" in {each["kind"] for each in render_chart("fleet", {**defaults, "image": IMAGE})}
