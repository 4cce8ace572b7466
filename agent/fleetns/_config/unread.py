"""Holds for the parts of a configuration that are not read: near misses, HelmOps and plain Bundles."""

import re
from collections.abc import Iterator

from pydantic import Field

from fleetns._config.fleet import API_VERSION, BundleDeploymentOptions, Resource
from fleetns._config.kinds import RESOURCES
from fleetns._config.schema import Document
from fleetns._config.syntax import Fault
from fleetns._config.yaml import fold
from fleetns._model.holds import Hold, PruneKind
from fleetns._model.problems import FleetnsError

# The fields that decide which bundles are read, which clusters and namespaces they reach, and what stays.
_DECISIVE = re.compile(
    r"spec|branch|revision|paths|bundles|base|options|target.*|cluster.*|selector|match.*|labels|paused|keepResources"
)


class _UnreadSpec(BundleDeploymentOptions):
    targets: tuple[BundleDeploymentOptions, ...] = ()


class _UnreadBundle(Resource):
    spec: _UnreadSpec = Field(default_factory=_UnreadSpec)


def holds_of_file(kind: str | None, document: Document) -> Iterator[Hold]:
    """`kind` is None for one that fleetns does not read."""
    fields = fold(document.value)
    if fields.get("kind") in ("HelmOp", "Bundle") and fields.get("apiversion") == API_VERSION:
        yield from holds_of_bundle(fields["kind"], document)
    for stray in document.strays(RESOURCES[kind]) if kind in ("GitRepo", "Cluster", "ClusterGroup") else ():
        if _DECISIVE.fullmatch(meant := stray.meant() or ""):
            place = document.problem(stray.path, Fault("")).place
            repo = document.parse(RESOURCES[kind]).metadata.name if kind == "GitRepo" else None
            cause = f"the field {stray.name} at {place} is ignored, and may have been meant to keep it"
            yield Hold(cause=cause, remedy=f"Spell it {meant}, or remove it.", repo=repo, blocks=True)


def holds_of_bundle(kind: str, document: Document) -> list[Hold]:
    """fleetns does not apply what it declares, but that is no leftover."""
    try:
        bundle = document.parse(_UnreadBundle)
    except FleetnsError as error:
        cause = f"a {kind} may declare it, and is invalid ({error.problems[0]})"
        return [Hold(cause=cause, remedy="Correct that.", kinds=PruneKind.LEFTOVER)]
    spec = bundle.spec
    keys = spec.keys.union(*(target.keys for target in spec.targets))
    namespaces = {
        spec.release_namespace,
        *(each.namespace or each.default_namespace for each in spec.targets),
    }
    cause, remedy = f"{kind} {bundle.metadata.name} declares it", "It can go once it is removed there."
    return [
        Hold(cause=cause, remedy=remedy, kinds=PruneKind.ONLY_FLEET_HOLDS, namespace=namespace, keys=keys)
        for namespace in sorted(namespaces - {""})
        if keys
    ]
