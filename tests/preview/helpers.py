"""A repo laid out for many clusters, and short ways to read its preview."""

from pathlib import Path

import yaml

from tests.support.scene import fleet_object

DISPLAY_NAME = "management.cattle.io/cluster-display-name"
REMOTE = "http://127.0.0.1:1/unreachable.git"


def selector(**labels):
    return {"clusterSelector": {"matchLabels": labels}}


def expression(key, operator, *values):
    requirement = {"key": key, "operator": operator, "values": list(values)}
    return {"clusterSelector": {"matchExpressions": [requirement]}}


def git_repo(name, *targets, namespace="fleet-default", **spec):
    return fleet_object("GitRepo", name, namespace, spec={"repo": REMOTE, "targets": list(targets), **spec})


def cluster(name, namespace="fleet-default", display=None, **labels):
    found = fleet_object("Cluster", name, namespace)
    found["metadata"]["labels"] = labels | ({DISPLAY_NAME: display} if display else {})
    return found


def write(repo, path, *documents):
    repo.write(path, yaml.safe_dump_all(documents))


def by_cluster(comparison):
    """Each cluster's changes, as (namespace, key, old, new)."""
    changed = {
        name: {(each.namespace, each.key, each.old, each.new) for each in group.changes}
        for group in comparison.groups
        for name in group.clusters
    }
    return changed | {name: set() for name in comparison.unchanged_clusters}


def new_values(comparison):
    """Of the clusters that change."""
    return {name: {new for *_, new in found} for name, found in by_cluster(comparison).items() if found}


def borrowing_dependencies():
    """Variables with which pip builds and installs fleetns from what this environment has, with no index."""
    site = str(Path(yaml.__file__).parents[1])
    # pip reads the third as the value of build_isolation.
    return {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0", "PYTHONPATH": site}
