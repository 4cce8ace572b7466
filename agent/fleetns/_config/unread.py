"""Holds for the near misses in a configuration file."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fleetns._config.kinds import RESOURCES
from fleetns._config.schema import Document
from fleetns._config.syntax import Fault
from fleetns._model.holds import Hold
from fleetns._model.repos import repo_name

# The fields that decide which bundles are read, which clusters and namespaces they reach, and what stays.
_DECISIVE = re.compile(
    r"spec|branch|revision|paths|bundles|base|options|target.*|cluster.*|selector|match.*|labels|paused|keepResources"
)


def holds_of_file(kind: str | None, document: Document) -> Iterator[Hold]:
    """`kind` is None for one that fleetns does not read."""
    if kind not in ("GitRepo", "Cluster", "ClusterGroup"):
        return
    for stray in document.strays(RESOURCES[kind]):
        if _DECISIVE.fullmatch(meant := stray.meant() or ""):
            place = document.problem(stray.path, Fault("")).place
            own = document.parse(RESOURCES[kind]).metadata
            # Whether a mapping brings it here is not known yet.
            repos = (own.name, repo_name(kind, own.name, own.namespace)) if kind == "GitRepo" else (None,)
            cause = f"the field {stray.name} at {place} is ignored, and may have been meant to keep it"
            hold = Hold(cause=cause, remedy=f"Spell it {meant}, or remove it.", blocks=True)
            yield from (replace(hold, repo=each) for each in repos)
