"""Workloads of each level, and `fleetns suggest` with its patch as bytes."""

import subprocess
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.forks import Forked
from tests.support.scene import COMMAND, environment, fleetns
from tests.support.workloads import template, workload

PREFIX = "pod-security.kubernetes.io/"
WARN, AUDIT = f"{PREFIX}warn", f"{PREFIX}audit"


def cron_job(level, namespace=None, **container):
    """It passes just that level, and has no pod."""
    pod = template(level)
    pod["spec"]["containers"][0] |= container
    return workload("CronJob", level, pod, namespace)


def namespace_of(cluster, level, labels=None, **container):
    namespace = cluster.namespace(labels=labels)
    cluster.apply(cron_job(level, namespace, **container))
    return namespace


@dataclass
class Suggested:
    patch: bytes
    err: str


def suggest(*args, code, installed=False, cwd=None):
    args = ["suggest", *map(str, args)]
    if installed:
        done = subprocess.run([COMMAND, *args], capture_output=True, env=environment(), cwd=cwd)
        status, result = done.returncode, Suggested(done.stdout, done.stderr.decode())
    else:
        with TemporaryDirectory() as directory:
            out, err = Path(directory, "out"), Path(directory, "err")
            process = Forked(args, stdout=out, stderr=err, env=environment(), cwd=cwd)
            try:
                status, result = process.wait(), Suggested(out.read_bytes(), err.read_text())
            finally:
                process.kill()
    assert "Traceback" not in result.err, result.err
    assert status == code, result.err
    assert code == 2 or bool(result.patch) == bool(code), result
    return result


def rendered(directory, *args):
    """Each bundle's labels, by its path."""
    bundles = fleetns("render", directory, *args, "-o", "json").json["bundles"]
    return {each["path"]: each["labels"] for each in bundles}


def differing(old, new):
    """Both, without the start and the end that they have in common."""
    for _ in ("start", "end"):
        same = len(list(takewhile(bool, map(eq, old, new))))
        old, new = old[same:][::-1], new[same:][::-1]
    return old, new
