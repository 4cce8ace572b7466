"""Scrapes of a running sidecar, stretched over time and put to the alert rules by the real promtool."""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.chart import DEPLOY

RULES = DEPLOY / "chart/files/alerts.yaml"
_PATH = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
PROMTOOL = os.environ.get("PROMTOOL") or shutil.which("promtool", path=_PATH)


class Scrape(NamedTuple):
    samples: dict
    """By series, written as in `fleetns_namespaces{level="unset"}`."""
    at: float = 0.0


UNANSWERED = Scrape({"up": 0})
NO_TARGET = Scrape({})


def scrape(sidecar):
    samples = {"up": 1}
    for family in text_string_to_metric_families(sidecar.get("/metrics").data.decode()):
        for sample in family.samples:
            labels = ",".join(f'{name}="{value}"' for name, value in sample.labels.items())
            samples[f"{sample.name}{{{labels}}}" if labels else sample.name] = sample.value
    return Scrape(samples, time.time())


class Case(NamedTuple):
    """What the replicas in the namespace `here` show, each as a list of (scrape, minutes)."""

    name: str
    replicas: list
    fired: set
    """At any time."""
    firing: set | None = None
    """At the end, if not the same."""


def promtool(*args):
    done = subprocess.run([PROMTOOL, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def check_alerts(directory, rule_files, cases, neighbour, step=5):
    """`neighbour` is what a second installation, in the namespace `there`, shows all the while."""
    tests = [_test(case, neighbour, step) for case in cases]
    document = {"rule_files": list(map(str, rule_files)), "evaluation_interval": f"{step}m", "tests": tests}
    (directory / "cases.yaml").write_text(yaml.dump(document, Dumper=yaml.CSafeDumper))
    promtool("test", "rules", directory / "cases.yaml")


def _test(case, neighbour, step):
    length = sum(minutes for _, minutes in case.replicas[0])
    targets = [*(("here", phases) for phases in case.replicas), ("there", [(neighbour, length)])]
    series = [
        each
        for number, (namespace, phases) in enumerate(targets)
        for each in _series(f'job="fleetns",namespace="{namespace}",instance="{number}"', phases, step)
    ]
    alerts = 'ALERTS{alertstate="firing"}'
    expected = {
        f"max_over_time({alerts}[{length}m])": case.fired,
        alerts: case.fired if case.firing is None else case.firing,
    }
    questions = [
        {
            "expr": f"max by (alertname, namespace) ({expression})  # {case.name}",
            "eval_time": f"{length - step}m",
            "exp_samples": [
                {"labels": f'{{alertname="{name}",namespace="here"}}', "value": 1} for name in names
            ],
        }
        for expression, names in expected.items()
    ]
    return {"name": case.name, "interval": f"{step}m", "input_series": series, "promql_expr_test": questions}


def _series(target, phases, step):
    values, start = defaultdict(list), 0
    names = {name for seen, _ in phases for name in seen.samples if "_duration_" not in name}
    for seen, minutes in phases:
        for name in names:
            value = seen.samples.get(name, "stale")
            if name.endswith("_timestamp_seconds") and value not in (0, "stale"):
                value = max(1, round(value - seen.at + start))  # promtool's clock starts at 0.
            values[name] += [str(value)] * (minutes // step)
        start += minutes * 60
    for name, each in values.items():
        metric, _, labels = name.rstrip("}").partition("{")
        yield {"series": f"{metric}{{{target},{labels}}}", "values": " ".join(each)}
