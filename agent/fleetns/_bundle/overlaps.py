"""Where a repo's Namespace manifests and its declarations meet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from fleetns._bundle.manifests import Manifest
from fleetns._config.syntax import quoted
from fleetns._model.declarations import Declaration, Origin
from fleetns._model.keys import Key, keyed
from fleetns._model.problems import Problem
from fleetns._model.readings import ManifestKey
from fleetns._model.reasons import Reason

_MOST_CONTRADICTIONS = 10
"""For one bundle."""


class Deployed(NamedTuple):
    """A bundle for this cluster, with its manifests."""

    declaration: Declaration
    manifests: Sequence[Manifest]
    names_namespace: bool
    is_confined: bool
    """Whether `namespace` or `targetNamespace` makes Fleet refuse its cluster-scoped objects."""


def manifest_keys(bundles: Iterable[Deployed]) -> dict[str, tuple[ManifestKey, ...]]:
    found = defaultdict[str, list[ManifestKey]](list)
    for bundle in bundles:
        for manifest in () if bundle.is_confined else bundle.manifests:
            found[manifest.namespace] += _keys(bundle, manifest)
    return {namespace: tuple(keys) for namespace, keys in found.items() if keys}


def overlap_warnings(bundles: Sequence[Deployed]) -> Iterator[Problem]:
    by_value = defaultdict[str, dict[Key, dict[str | None, ManifestKey]]](dict)
    for bundle in bundles:
        for manifest in bundle.manifests:
            for each in _keys(bundle, manifest):
                by_value[manifest.namespace].setdefault(each.key, {}).setdefault(each.value, each)
    for bundle in bundles:
        declaration = bundle.declaration
        if keys := by_value.get(declaration.namespace):
            yield from islice(_contradictions(declaration, keys), _MOST_CONTRADICTIONS)
        named = {manifest.namespace for manifest in bundle.manifests}
        if declaration.origins and named and not (bundle.names_namespace or declaration.namespace in named):
            first = bundle.manifests[0]
            message = (
                f"the bundle names no namespace, so its keys go to {declaration.namespace}, "
                f"and not to the Namespace {first.namespace} in {first.file}:{first.line}"
            )
            remedy = f"Add defaultNamespace: {first.namespace}, or name the one that is meant."
            yield _warning(declaration, declaration.origins[0], message, remedy, Reason.NO_MATCH)


def _keys(bundle: Deployed, manifest: Manifest) -> Iterator[ManifestKey]:
    for key, (text, line) in manifest.values.items():
        yield ManifestKey(key, text, bundle.declaration.name, f"{manifest.file}:{line}")


def _contradictions(
    declaration: Declaration, keys: Mapping[Key, Mapping[str | None, ManifestKey]]
) -> Iterator[Problem]:
    declared = keyed(declaration.labels, declaration.annotations)
    for origin in declaration.origins:
        key = Key(origin.field, origin.key)
        if other := next((each for text, each in keys.get(key, {}).items() if text != declared[key]), None):
            message = (
                f"{key} is {quoted(declared[key])} here, but {quoted(other.value or '')} "
                f"in the Namespace manifest at {other.place}"
            )
            yield _warning(declaration, origin, message, "Set it in one place only.", Reason.FLEET_DIFFERS)


def _warning(declaration: Declaration, at: Origin, message: str, remedy: str, reason: Reason) -> Problem:
    return Problem(
        message=message,
        remedy=remedy,
        reason=reason,
        repo=declaration.repo,
        bundle=declaration.name,
        file=at.file,
        line=at.line,
    )
