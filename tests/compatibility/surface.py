"""The public surface as sets of short facts, so that one version's can be a subset of another's."""

import dataclasses
import enum
import inspect
import json
import re

from prometheus_client.parser import text_string_to_metric_families

import fleetns as library
import fleetns.testing
from tests.support.chart import DEPLOY
from tests.support.scene import ENFORCE, fleetns, install_crds

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def flags(command):
    """From its help: each flag, whether it takes a value, and each of its choices."""
    text = fleetns(*command.split()[1:], "--help", code=0).out
    for names, value in re.findall(r"^  (-[-\w]+(?:, -[-\w]+)*)(?: (\S+))?", text, re.M):
        for name in names.split(", "):
            choices = value.strip("[]").split("|") if value.startswith("[") else ["VALUE" if value else ""]
            yield from (f"{command} {name} {choice}".strip() for choice in choices)


def json_fields(scene):
    """From a run of each command in which every list that it can fill has an entry."""
    cluster, repo = scene.cluster, scene.repo
    install_crds(cluster)
    ns = cluster.namespace(labels={"adopted": "1"})
    repo.bundle("app", ns, {"adopted": "1"})
    repo.bundle("late", cluster.unique("late"), {"a": "1"})
    base = repo.commit()
    repo.bundle("app", ns, {"adopted": "1", ENFORCE: "baseline"})
    repo.bundle("misspelt", ns, namespaceLables={"a": "1"})
    repo.bundle("invalid", ns, {ENFORCE: "strict"})
    runs = {
        "render": fleetns("render", repo.path, "-o", "json"),
        "diff --base": fleetns("diff", repo.path, "--base", base, "-o", "json"),
        "diff": scene.diff(code=2),
        "sync": scene.sync(code=2),
        "status": scene.command("status", code=1),
        "status --namespace": scene.command("status", "--namespace", ns, code=None),
        "doctor": scene.command("doctor", repo.path, "--name", repo.name, code=1),
        "release": scene.command("release", repo.name),
    }
    return {f"{command}: {path}" for command, run in runs.items() for path in _paths(run.json)}


def _paths(value, path=""):
    if isinstance(value, list):
        yield f"{path}[]"
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith((".labels", ".annotations")):
        for name, item in value.items():
            yield from _paths(item, f"{path}.{name}")
    else:
        yield path


def metrics(sidecar):
    for family in text_string_to_metric_families(sidecar.get("/metrics").data.decode()):
        for sample in family.samples:
            if sample.name.startswith("fleetns_") and not sample.name.endswith("_created"):
                labels = [f"{name}={value}" for name, value in sorted(sample.labels.items())]
                yield " ".join([family.type, sample.name, *labels])


def exports():
    for module in (library, library.testing):
        for name in module.__all__:
            yield from _export(f"{module.__name__}.{name}", getattr(module, name))


def _export(name, value):
    yield name
    if isinstance(value, enum.EnumType):
        yield from (f"{name}.{member.name} == {str(member)!r}" for member in value if member == member.value)
    elif inspect.isclass(value):
        yield from _class(name, value)
    elif callable(value):
        yield from _signature(name, value)


def _class(name, cls):
    if issubclass(cls, Exception):
        yield f"{name} is an exception"
    if inspect.isfunction(cls.__init__):
        yield from _signature(name, cls)
    if dataclasses.is_dataclass(cls):
        compared = sorted(field.name for field in dataclasses.fields(cls) if field.compare)
        yield f"{name} is equal by {', '.join(compared)}"
        yield f"{name} is {'frozen' if cls.__dataclass_params__.frozen else 'mutable'}"
    for member in {*dir(cls), *inspect.get_annotations(cls)} - set(dir(Exception)):
        if not member.startswith("_") or member in ("__enter__", "__exit__"):
            yield f"{name}.{member}"
        if not member.startswith("_") and inspect.isfunction(method := getattr(cls, member, None)):
            yield from _signature(f"{name}.{member}", method)


def _signature(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = [each.name for each in parameters if each.default is each.empty and each.kind not in VARIADIC]
    yield f"{name}() requires {', '.join(sorted(required)) or 'nothing'}"
    for position, each in enumerate(parameters):
        if each.kind in POSITIONAL:
            yield f"{name}() takes {each.name} at {position}"
        if each.default is not each.empty:
            default = str(each.default) if isinstance(each.default, enum.StrEnum) else each.default
            yield f"{name}() takes {each.name}={default!r}"


def chart_values():
    """From the chart's schema: each value, with its types or choices."""
    schema = json.loads((DEPLOY / "chart/values.schema.json").read_text())

    def walk(node, path):
        if "$ref" in node:
            node = schema["definitions"][node["$ref"].rpartition("/")[2]]
        accepted = node.get("enum") or node.get("type", [])
        yield from (f"{path}: {each}" for each in ([accepted] if isinstance(accepted, str) else accepted))
        for name, child in node.get("properties", {}).items():
            yield from walk(child, f"{path}.{name}")
        if "items" in node:
            yield from walk(node["items"], f"{path}[]")

    return walk(schema, "values")
