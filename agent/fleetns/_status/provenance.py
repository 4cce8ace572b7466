"""Who holds one key of a namespace, and where it is declared. Pure."""

import re
from collections.abc import Mapping, Sequence

from fleetns._config.syntax import quoted
from fleetns._model.keys import Key
from fleetns._model.managers import FLEET, PINS, RESTORED, split_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.repos import is_outside_git
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import UNKNOWN, Record
from fleetns._status.reports import BundleReport
from fleetns._status.rows import KeyStatus

_ROLES = {
    PINS: "pinned by an operator",
    RESTORED: "given back to whoever set it first",
    FLEET: "set by Fleet",
}


def key_row(
    key: Key,
    live: LiveNamespace,
    records: Mapping[str, Record],
    bundles: Sequence[BundleReport],
    causes: Sequence[Problem],
) -> KeyStatus:
    value, managers = live.values.get(key), tuple(sorted(live.holders(key)))
    declaring = [bundle for bundle in bundles if key in bundle.declared]
    unmet = {bundle.manager: bundle for bundle in declaring if bundle.declared[key] != value}
    whys = [_holding(key, manager, records.get(manager)) for manager in managers]
    whys += (
        f"bundle {record.bundle} set it, but no longer holds it"
        if key in record.lost_in(live)
        else f"bundle {record.bundle} leaves it to Helm, for a Namespace manifest"
        for manager, record in records.items()
        if key in record.keys and manager not in (*managers, *unmet)
    )
    whys += (_declaration(key, each, value, (each.manager,) != managers) for each in declaring)
    first = next(iter([*unmet.values(), *declaring]), None)
    reason = _obstacle(key, first, causes) if first and unmet else Reason.DRIFTED if value is None else ""
    return KeyStatus(
        field=key.field,
        key=key.name,
        value=value,
        managers=managers,
        why="; ".join(whys) or "nobody holds it",
        bundle=first.name if first else None,
        declared=first.declared[key] if first else None,
        origin=first.origins.get(key) if first else None,
        reason=str(reason),
    )


def _obstacle(key: Key, bundle: BundleReport, causes: Sequence[Problem]) -> str:
    """The reason of the bundle's cause that names the key, or else of one that stops all its keys."""
    own = [each for each in causes if (each.repo, each.bundle) == (bundle.repo, bundle.bundle)]
    naming = (each for each in own if _names(each, key) and each.reason not in ("", Reason.NO_MATCH))
    general = (each for each in own[:1] if not any(_names(each, other) for other in bundle.declared))
    return next((each.reason for each in (*naming, *general)), Reason.DRIFTED)


def _names(problem: Problem, key: Key) -> bool:
    return bool(re.search(rf"{re.escape(str(key))}(?![-\w/]|\.\w)", problem.message))


def _declaration(key: Key, bundle: BundleReport, value: str | None, by_name: bool) -> str:
    origin = bundle.origins.get(key)
    is_object = is_outside_git(bundle.repo, bundle.bundle)
    place = f"the repo {bundle.repo}" if is_object else f"the directory {bundle.path}"
    if origin and origin.file:
        place = f"{origin.file}:{origin.line}" if origin.line else origin.file
    if origin and origin.customization:
        place += f", customization {origin.customization}"
    if bundle.declared[key] != value:
        return f"bundle {bundle.bundle} declares {quoted(bundle.declared[key])} in {place}"
    return f"declared by bundle {bundle.bundle} in {place}" if by_name else f"declared in {place}"


def _holding(key: Key, manager: str, record: Record | None) -> str:
    names = split_manager(manager)
    if names is None:
        return _ROLES.get(manager, f"set by {manager}")
    repo, bundle = (record.repo, record.bundle) if record else names
    how = "kept, while its prune is held," if record and key in record.last_values else "set"
    why = f"{how} by bundle {bundle} of repo {repo}"
    if record:
        why += f" as {record.account or 'fleetns itself'}"
    if record and record.displaced.get(key, UNKNOWN) != UNKNOWN:
        why += f", and returns to {record.displaced[key]} when dropped"
    return why
