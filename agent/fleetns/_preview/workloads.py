"""Which of the bundles' workloads a pull request has Pod Security refuse."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from fleetns._audit.bundles import audit_manifests
from fleetns._audit.manifests import parse_manifests
from fleetns._audit.standards import Standards
from fleetns._bundle.lookups import has_lookup
from fleetns._config.configuration import Configuration
from fleetns._model.audits import Audit, NamespaceAudit, Violation, Workload
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.tree import Kind, Tree
from fleetns._podsecurity.evaluator import blocking
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LEVELS, strictness
from fleetns._preview.problems import introduced, without_positions

_LARGEST_COMPARED = 16 << 20

State = tuple[Sequence[Reading], Configuration]


@dataclass(slots=True)
class Verdicts:
    already_refused: list[Problem] = field(default_factory=list)
    unchecked: list[Problem] = field(default_factory=list)


class WorkloadCheck:
    """For all clusters, so that each file is parsed once."""

    def __init__(self) -> None:
        self.verdicts = Verdicts()
        self._parse = cache(parse_manifests)

    def add(self, old: State, new: State, is_edited: Callable[[Problem], bool]) -> list[Problem]:
        """One cluster's errors. `is_edited` says whether the part that a problem names has changed."""
        if not _may_enforce(*new):
            return []
        after, found = self._audit(*new), self.verdicts
        if all(each.passes for each in after.namespaces) and not (after.warnings or after.errors):
            return []
        before, errors = self._audit(*old), list[Problem]()
        earlier, unknown = {each.namespace: each for each in before.namespaces}, _looked_up(new[0])
        held = {each.namespace: each for each in after.namespaces if _is_held(each)}
        for name, namespace in held.items():
            known = set(_refusals(earlier[name])) if name in earlier else set()
            for workload in () if name in unknown else namespace.workloads:
                if violations := _refused_for(workload, namespace):
                    is_new = any(_identity(workload, each) not in known for each in violations)
                    refusal = _refusal(namespace, workload, violations)
                    (errors if is_new else found.already_refused).append(refusal)
        unreadable = introduced(before.errors, (each for each in after.errors if each.namespace in held))
        placed = {(each.repo, each.name, each.namespace) for reading in old[0] for each in reading.bundles}
        for gap in (*after.warnings, *after.errors):
            if gap.namespace in held and gap not in unreadable:
                is_stricter = _is_stricter(held[gap.namespace], earlier.get(gap.namespace))
                if is_stricter or (gap.repo, gap.bundle, gap.namespace) not in placed or is_edited(gap):
                    found.unchecked.append(gap)
        for name in sorted(unknown.intersection(name for name, each in held.items() if each.workloads)):
            message = "its workloads are not checked, since its level is a look-up that needs the Cluster"
            found.unchecked.append(Problem(message=message, reason=Reason.NOT_CHECKED, namespace=name))
        return [*errors, *unreadable]

    def _audit(self, readings: Sequence[Reading], configuration: Configuration) -> Audit:
        standards = Standards(policy=configuration.pod_security)
        return audit_manifests(standards, readings, configuration.pins, parse=self._parse)


def differs(old: Tree, new: Tree, file: str) -> bool:
    """Whether anything does, in or below the directory of this file. What cannot be read may."""
    pending = [posixpath.dirname(file) or "."]
    with suppress(FleetnsError):
        while pending:
            directory = pending.pop()
            before, after = old.entries(directory), new.entries(directory)
            if before.keys() != after.keys():
                return True
            for name, entry in after.items():
                path = posixpath.normpath(f"{directory}/{name}")
                if before[name] == entry:
                    continue
                if before[name].kind is not entry.kind or _content(old, path, entry.kind) != _content(
                    new, path, entry.kind
                ):
                    return True
                pending += [path] if entry.kind is Kind.DIRECTORY else []
        return False
    return True


def _content(tree: Tree, path: str, kind: Kind) -> bytes | str | None:
    if kind is Kind.FILE:
        return tree.read(path, _LARGEST_COMPARED).replace(b"\r\n", b"\n")  # As a checkout may convert them.
    return tree.link_target(path) if kind is Kind.SYMLINK else None


def _may_enforce(readings: Sequence[Reading], configuration: Configuration) -> bool:
    declared = (
        *(bundle.labels.get(ENFORCE) for each in readings for bundle in each.bundles),
        *(
            k.value
            for each in readings
            for keys in each.manifests.values()
            for k in keys
            if k.key.name == ENFORCE
        ),
        *(pin.labels.get(ENFORCE) for pin in configuration.pins),
        configuration.pod_security.default(ENFORCE),
    )
    return any(level not in (None, LEVELS[0]) for level in declared)


def _looked_up(readings: Sequence[Reading]) -> set[str]:
    return {
        bundle.namespace
        for reading in readings
        for bundle in reading.bundles
        if any(has_lookup(bundle.labels.get(key, "")) for key in (ENFORCE, ENFORCE_VERSION))
    }


def _is_held(namespace: NamespaceAudit) -> bool:
    return namespace.required != LEVELS[0] and not namespace.exempt


def _is_stricter(new: NamespaceAudit, old: NamespaceAudit | None) -> bool:
    if old is None or not _is_held(old):
        return True
    pairs = (ENFORCE, new.required, old.required), (ENFORCE_VERSION, new.version, old.version)
    return any(strictness(label, now) > strictness(label, was) for label, now, was in pairs)


def _refused_for(workload: Workload, namespace: NamespaceAudit) -> list[Violation]:
    return blocking(workload.violations, namespace.required) if _is_held(namespace) else []


def _refusals(namespace: NamespaceAudit) -> Iterator[object]:
    return (_identity(w, each) for w in namespace.workloads for each in _refused_for(w, namespace))


def _identity(workload: Workload, violation: Violation) -> object:
    return str(workload), violation.check, violation.container, without_positions(violation.field)


def _refusal(namespace: NamespaceAudit, workload: Workload, violations: Sequence[Violation]) -> Problem:
    return Problem(
        message=f"the level {namespace.required} refuses the pods of {workload}",
        remedy="\n".join(map(str, violations)),
        reason=Reason.WORKLOAD_REFUSED,
        namespace=namespace.namespace,
        file=violations[0].file,
        line=violations[0].line,
    )
