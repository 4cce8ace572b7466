"""What every form of an audit says: a row for each namespace or cluster, then each blocker once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fleetns._cli.output.summary import led_by_contexts
from fleetns._config.syntax import listed
from fleetns._model.audits import Audit, NamespaceAudit, Violation, Workload
from fleetns._model.text import counted
from fleetns._podsecurity.evaluator import blocking
from fleetns._podsecurity.levels import LEVELS

NAMESPACE_HEADINGS = ("Namespace", "Now", "Possible", "Blocked")
CLUSTER_HEADINGS = ("Context", "Passes", "Namespaces", "Failing", "Can be raised")
_ROOM = 70


class Blockers(NamedTuple):
    """What keeps a namespace from the level that it is held to, or else from the next."""

    namespace: str
    level: str
    fails: bool
    workloads: tuple[Workload, ...]
    """With only the violations that matter at that level."""


def blockers_of(namespace: NamespaceAudit) -> Blockers:
    fails = namespace.passes is False
    reached = min((LEVELS.index(each.strictest) for each in namespace.workloads), default=len(LEVELS))
    level = namespace.required if fails else LEVELS[min(reached + 1, len(LEVELS) - 1)]
    narrowed = (replace(w, violations=tuple(blocking(w.violations, level))) for w in namespace.workloads)
    workloads = () if namespace.exempt else tuple(each for each in narrowed if each.violations)
    return Blockers(namespace.namespace, level, fails, workloads)


def namespace_row(namespace: NamespaceAudit, blockers: Blockers) -> Sequence[str]:
    if names := listed(map(str, blockers.workloads), _ROOM + 100 * (len(blockers.workloads) == 1)):
        how = f"FAILS {blockers.level}:" if blockers.fails else f"from {blockers.level} by"
        blocked = f"{how} {names}"
    elif not namespace.complete:
        blocked = "(not all was checked)"
    else:
        blocked = "" if namespace.workloads else "(no workloads)"
    now = "exempt" if namespace.exempt else namespace.enforce
    is_bound = not namespace.complete and namespace.strictest not in (None, LEVELS[0])
    possible = f"at most {namespace.strictest}" if is_bound else namespace.strictest or "unknown"
    return namespace.namespace, now, possible, blocked


def cluster_row(context: str, audit: Audit) -> Sequence[str]:
    failing, raisable = _counts(audit.namespaces)
    passes = "no" if failing else f"? ({audit.errors[0].reason})" if audit.errors else "yes"
    counts = (len(audit.namespaces), failing, raisable)
    return context, passes, *(str(count) if audit.namespaces else "" for count in counts)


def titled(audits: Mapping[str, Audit]) -> dict[str, tuple[Workload, ...]]:
    """Each set of blockers once, under words that say where it is. Failures come first."""
    contexts = defaultdict[Blockers, list[str]](list)
    for context, audit in audits.items():
        for blockers in (each for each in map(blockers_of, audit.namespaces) if each.workloads):
            contexts[blockers].append(context)
    sections = {}
    for each in sorted(contexts, key=lambda each: (not each.fails, each.namespace)):
        where = f" on {listed(contexts[each])}" if any(contexts[each]) else ""
        sections[f"{each.namespace}{where}, to pass {each.level}"] = each.workloads
    return sections


def in_words(violation: Violation) -> str:
    place = ":".join(str(each) for each in (violation.file, violation.line) if each)
    return f"{place}: {violation}" if place else str(violation)


def in_common(audits: Mapping[str, Audit]) -> Audit:
    """The clusters as one, with each problem once, led by the contexts that have it."""
    return Audit(
        namespaces=tuple(each for audit in audits.values() for each in audit.namespaces),
        warnings=tuple(led_by_contexts({name: audit.warnings for name, audit in audits.items()}, listed)),
        errors=tuple(led_by_contexts({name: audit.errors for name, audit in audits.items()}, listed)),
    )


def summary(audit: Audit, clusters: int = 0) -> str:
    failing, raisable = _counts(audit.namespaces)
    states = Counter(each.passes for each in audit.namespaces)
    where = f" in {counted(clusters, 'cluster')}" if clusters else ""
    workloads = counted(sum(len(each.workloads) for each in audit.namespaces), "workload")
    parts = [f"{failing:,} failing" if failing or states[None] or audit.errors else "none failing"]
    parts += [f"{states[None]:,} not fully checked"] * bool(states[None])
    parts += [f"{raisable:,} could be stricter"] * bool(raisable)
    errors = f"; {counted(len(audit.errors), 'error')}" if audit.errors else ""
    return (
        f"{counted(len(audit.namespaces), 'namespace')}{where}, with {workloads}: {', '.join(parts)}{errors}."
    )


def _counts(namespaces: Iterable[NamespaceAudit]) -> tuple[int, int]:
    """How many fail, and how many have workloads that all pass a stricter level than is enforced."""
    failing = raisable = 0
    for each in namespaces:
        failing += each.passes is False
        if each.workloads and each.complete and each.strictest and not each.exempt:
            raisable += LEVELS.index(each.strictest) > LEVELS.index(each.enforce)
    return failing, raisable
