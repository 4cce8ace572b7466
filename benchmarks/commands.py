"""Processes: `fleetns sync` and `diff`, and kubectl. Each run is checked, and gives its seconds."""

import json
import subprocess
import time
from datetime import datetime

from benchmarks.estate import BUNDLE_STATUS, PEER_MANAGER
from fleetns.testing import find_program
from tests.support.scene import COMMAND, environment


def fleetns_command(estate, verb):
    """One repo is read from its checkout, as kubectl reads a file. Several are fetched from the git host."""
    first, *others = estate.repos
    source = estate.config_flags() if others else (first.path, "--name", first.name)
    return [COMMAND, verb, *source, *estate.cluster_flags()]


def sync(estate, change, to_last_label=None):
    """`to_last_label` gets the seconds until then, by the audit log."""
    with estate.ours.making(change):
        mark, start = estate.ours.cluster.mark(), time.time()
        seconds = _timed(fleetns_command(estate, "sync"))
    assert status_has_followed(estate, change)
    if to_last_label is not None:
        last = max(event["stageTimestamp"] for event in estate.ours.patches(mark))
        to_last_label.append(datetime.fromisoformat(last).timestamp() - start)
    return seconds


def with_none_changed(verb, estate):
    mark = estate.ours.cluster.mark()
    seconds = _timed(fleetns_command(estate, verb))
    assert not estate.ours.cluster.writes(mark, resource=None)
    return seconds


def check_that_diff_looks(estate, change):
    """A diff that finds nothing leaves no trace, so the same command must find a change not yet synced."""
    done = run([*fleetns_command(estate, "diff"), "-o", "json"], code=1)
    assert sorted(each["namespace"] for each in json.loads(done.stdout)["changes"]) == change.namespaces


def kubectl_apply(estate, change):
    with estate.twin.making(change):
        return _timed(kubectl_command(estate, "apply", change))


def kubectl_diff(estate):
    mark = estate.twin.cluster.mark()
    seconds = _timed(kubectl_command(estate, "diff", estate.latest))
    assert len(estate.twin.patches(mark, dry_run=True)) == len(estate.bundles)
    return seconds


def status_has_followed(estate, change):
    """Whether every bundle's status object shows the change as applied."""
    applied = {
        item["spec"]["namespace"]: item["spec"]["labels"]
        for item in estate.ours.cluster.get(BUNDLE_STATUS)["items"]
        if [(c["type"], c["status"], c["observedGeneration"]) for c in _conditions(item)]
        == [("Ready", "True", item["metadata"]["generation"])]
    }
    return applied == {bundle.namespace: change.keys(bundle)["labels"] for bundle in change.bundles}


def _conditions(item):
    return item.get("status", {}).get("conditions", [])


def kubectl_command(estate, verb, change):
    twin = estate.twin
    return [
        find_program("kubectl"),
        verb,
        "--server-side",
        f"--field-manager={PEER_MANAGER}",
        f"--filename={estate.manifest_file(change)}",
        f"--kubeconfig={twin.plane.kubeconfig}",
        f"--cache-dir={estate.directory / 'kubectl-cache'}",
        *([f"--as={twin.user}"] if twin.user else []),
    ]


def _timed(command):
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


def run(command, code=0):
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == code, f"{command} exited with {done.returncode}: {done.stderr[-2000:]}"
    return done
