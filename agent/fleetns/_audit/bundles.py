"""Audits manifests, those of bundles and any others, against the levels that are declared for them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fleetns._audit.manifests import Manifests, parse_manifests
from fleetns._audit.standards import Standards
from fleetns._model.audits import Audit
from fleetns._model.declarations import Declaration
from fleetns._model.pins import Pin, pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import LABELS, strictness
from fleetns._podsecurity.workloads import KINDS

Parser = Callable[[bytes, str], Manifests]

_GIVEN = "The files given with -f are taken for what it renders."
# Most of a repo's bytes are dashboards and the like. A zero byte means UTF-16, which this cannot see into.
_MAY_MATTER = re.compile("|".join(("containers", "Namespace", "\0", *KINDS)).encode())


class Placed(NamedTuple):
    """Manifests, and where they are deployed."""

    manifests: Manifests
    namespace: str
    """For those that name none."""
    bundle: Declaration | None = None
    is_confined: bool = False
    is_partial: bool = False
    """Whether it stands for something that makes workloads only once it is rendered."""

    def home(self, named: str) -> str:
        """Where an object goes that names this namespace, or none."""
        return self.namespace if self.is_confined or not named else named

    @property
    def homes(self) -> set[str]:
        return {self.home(each.namespace) for each in self.manifests.workloads}


def audit_manifests(
    standards: Standards,
    readings: Sequence[Reading] = (),
    pins: Sequence[Pin] = (),
    given: Sequence[Placed] = (),
    parse: Parser = parse_manifests,
) -> Audit:
    """The readings need their `contents`. Their own problems are left out, but make namespaces uncertain.

    `parse` is for a caller that audits the same files for many clusters, and so passes a cached one.
    """
    placed = [*given, *(each for reading in readings for each in _deployed(reading, parse))]
    bundles = [bundle for reading in readings for bundle in reading.bundles]
    # Manifests that are given beside a repo are taken for its charts, rendered.
    rendered = {name for each in given for name in each.homes}
    unchecked = {each.namespace for each in placed if each.is_partial} - rendered
    unchecked |= {each.home(name) for each in placed for name in each.manifests.unchecked}
    names = {*unchecked, *(bundle.namespace for bundle in bundles)}
    names |= {name for each in placed for name in (*each.homes, *each.manifests.labels)}
    unread = {each.namespace if each.bundle else "" for each in placed if each.manifests.errors}
    unread |= {reading.namespace_of(error.bundle or "") for reading in readings for error in reading.errors}

    standards = replace(standards, labels=_declared(names, placed, bundles, pins))
    workloads = standards.workloads()
    for each in placed:
        for manifest in each.manifests.workloads:
            workloads.add(manifest.kind, manifest.resource, each.home(manifest.namespace), manifest.locate)
    audit = standards.audit(workloads, names, names if "" in unread else unread, unchecked)
    warnings: list[Problem] = []
    for each in placed:
        is_given = each.is_partial and each.namespace in rendered
        warnings += (
            _owned(replace(w, remedy=_GIVEN) if is_given else w, each) for w in each.manifests.warnings
        )
    errors = (_owned(problem, each) for each in placed for problem in each.manifests.errors)
    return replace(audit, warnings=(*warnings, *audit.warnings), errors=tuple(errors))


def _deployed(reading: Reading, parse: Parser) -> Iterator[Placed]:
    for bundle in reading.bundles:
        contents = reading.contents.get(bundle.name)
        if contents is None:
            unread = Problem(message="it is not in git, so it is not checked", reason=Reason.NOT_CHECKED)
            yield Placed(Manifests(warnings=[unread]), bundle.namespace, bundle, is_partial=True)
            continue
        place = partial(Placed, namespace=bundle.namespace, bundle=bundle, is_confined=contents.is_confined)
        left_out = Manifests(warnings=[*contents.warnings], errors=[*contents.errors])
        yield place(left_out, is_partial=bool(contents.warnings))
        yield from (place(parse(text, path)) for path, text in contents.manifests if _MAY_MATTER.search(text))


def _declared(
    names: Iterable[str], placed: Iterable[Placed], bundles: Iterable[Declaration], pins: Sequence[Pin]
) -> dict[str, Mapping[str, str]]:
    """A pin goes before a fleet.yaml, and that before a Namespace manifest."""
    in_manifests = _strictest(each for files in placed for each in files.manifests.labels.items())
    in_bundles = _strictest((bundle.namespace, bundle.labels) for bundle in bundles)
    return {name: {**in_manifests[name], **in_bundles[name], **pinned_labels(name, pins)} for name in names}


def _strictest(declared: Iterable[tuple[str, Mapping[str, str]]]) -> defaultdict[str, dict[str, str]]:
    """Of two that disagree, either may come to hold."""
    merged = defaultdict[str, dict[str, str]](dict)
    for namespace, labels in declared:
        for key in labels.keys() & LABELS:
            values = labels[key], merged[namespace].get(key, labels[key])
            merged[namespace][key] = max(values, key=partial(strictness, key))
    return merged


def _owned(problem: Problem, placed: Placed) -> Problem:
    bundle = placed.bundle
    return (
        replace(problem, repo=bundle.repo, bundle=bundle.name, namespace=bundle.namespace)
        if bundle
        else problem
    )
