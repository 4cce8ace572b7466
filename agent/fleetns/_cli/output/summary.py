"""What text, Markdown and annotations say alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from fleetns._cli.output.changes import merged
from fleetns._model.problems import Problem, headline, in_full
from fleetns._model.results import Action, Comparison, Effect, Result
from fleetns._model.text import counted, printable

_LONGEST_VALUE = 200
_DONE = {Action.ADD: "added", Action.UPDATE: "updated", Action.PRUNE: "pruned"}


def shown(value: str) -> str:
    """JSON has the whole of a long value."""
    cut = (
        value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}... ({len(value):,} characters)"
    )
    return printable(cut) if cut and cut == cut.strip() else f'"{printable(cut)}"'


def cluster_names(names: Sequence[str]) -> str:
    return f"{'Cluster' if len(names) == 1 else 'Clusters'} {listed_clusters(names)}"


def listed_clusters(names: Sequence[str]) -> str:
    separator = "; " if any("," in name for name in names) else ", "
    return separator.join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


def led_by_contexts(
    problems: Mapping[str, Iterable[Problem]], in_words: Callable[[list[str]], str]
) -> list[Problem]:
    """Each problem once, led by the contexts that have it."""
    contexts = defaultdict[Problem, list[str]](list)
    for context, found in problems.items():
        for problem in dict.fromkeys(found):
            contexts[problem].append(context)
    return [
        Problem(message=f"{in_words(names)}: {headline(each)}", remedy=each.remedy, reason=each.reason)
        for each, names in contexts.items()
    ]


def warnings_of(result: Result | Comparison) -> list[Problem]:
    """Without those that are shown as not looked at."""
    unchecked = set(map(in_full, result.unchecked)) if isinstance(result, Comparison) else ()
    return [each for each in result.warnings if in_full(each) not in unchecked]


def summary(result: Result | Comparison) -> str:
    done = isinstance(result, Result) and not result.dry_run
    changes = [each.change for each in merged(result)] if isinstance(result, Comparison) else result.changes
    actions = Counter(change.action for change in changes)
    effects = Counter(change.pod_security for change in changes)
    counts = ", ".join(f"{actions[a]:,} {_DONE[a] if done else f'to {a}'}" for a in Action if actions[a])
    namespaces = counted(len({change.namespace for change in changes}), "namespace")
    parts = [f"{counts} in {namespaces}" if counts else "No changes"]
    if isinstance(result, Comparison):
        if not counts and (result.unchecked or result.errors):
            is_compared = result.unchanged_clusters
            parts[0] = (
                "No difference in what could be compared" if is_compared else "Nothing could be compared"
            )
        parts[0] += _on_clusters(result)
    else:
        if result.notes and not counts:
            parts[0] += " of value"
        parts += [f"{len(result.created):,} {'created' if done else 'to create'}"] * bool(result.created)
        parts += [f"{counted(len(result.notes), 'change')} of owner{'' if done else ' to make'}"] * bool(
            result.notes
        )
        parts += [f"{len(result.pending):,} pending"] * bool(result.pending)
    if marks := ", ".join(f"{effects[effect]:,} {effect}" for effect in Effect if effects[effect]):
        parts.append(f"pod security: {marks}")
    if isinstance(result, Comparison):
        warnings = warnings_of(result)
        parts += [counted(len(warnings), "warning")] * bool(warnings)
        parts += [f"{len(result.unchecked):,} not looked at"] * bool(result.unchecked)
    parts += [counted(len(result.errors), "error")] * bool(result.errors)
    return f"{'; '.join(parts)}."


def _on_clusters(result: Comparison) -> str:
    changed, implied = sum(len(group.clusters) for group in result.groups), len(result.implied_clusters)
    if (total := changed + len(result.unchanged_clusters)) < 2:
        return ""
    clusters = f"{total:,} implied clusters" if implied == total else f"{total:,} clusters"
    clusters += f" ({implied:,} implied)" if 0 < implied < total else ""
    return f", on {changed:,} of {clusters}" if changed else f" on {clusters}"
