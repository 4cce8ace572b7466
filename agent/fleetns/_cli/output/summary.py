"""What text and Markdown say alike."""

from collections import Counter
from collections.abc import Sequence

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
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"{'Cluster' if len(names) == 1 else 'Clusters'} {', '.join(names[:20])}{more}"


def summary(result: Result | Comparison) -> str:
    done = isinstance(result, Result) and not result.dry_run
    actions = Counter(change.action for change in result.changes)
    effects = Counter(change.pod_security for change in result.changes)
    counts = ", ".join(f"{actions[a]:,} {_DONE[a] if done else f'to {a}'}" for a in Action if actions[a])
    namespaces = counted(len({change.namespace for change in result.changes}), "namespace")
    parts = [f"{counts} in {namespaces}" if counts else "No changes"]
    if isinstance(result, Comparison):
        changed = sum(len(group.clusters) for group in result.groups)
        if (total := changed + len(result.unchanged_clusters)) > 1:
            parts[0] += f", on {changed:,} of {total:,} clusters" if changed else f" on {total:,} clusters"
    else:
        parts += [f"{len(result.created):,} {'created' if done else 'to create'}"] * bool(result.created)
        parts += [f"{counted(len(result.notes), 'change')} of owner{'' if done else ' to make'}"] * bool(
            result.notes
        )
        parts += [f"{len(result.pending):,} pending"] * bool(result.pending)
    if marks := ", ".join(f"{effects[effect]:,} {effect}" for effect in Effect if effects[effect]):
        parts.append(f"pod security: {marks}")
    parts += [counted(len(result.errors), "error")] * bool(result.errors)
    return f"{'; '.join(parts)}."
