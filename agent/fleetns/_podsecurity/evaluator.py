"""Which checks a pod fails, at one policy version."""

import re
from collections.abc import Callable, Iterable

from fleetns._model.audits import Violation
from fleetns._podsecurity import checks
from fleetns._podsecurity.levels import ENFORCE_VERSION, LEVELS, strictness
from fleetns._podsecurity.pods import FieldPath, Json, Pod

Locator = Callable[[FieldPath], tuple[str | None, int | None]]
"""Gives the file and line of a pod's field."""

_OVERRIDES = {check.id: check.overrides for check in checks.CHECKS}


def violations(pod: Json, version: int, locate: Locator | None = None) -> list[Violation]:
    """Those of both levels, of a Pod or a pod template. `version` is the minor."""
    view, found = Pod(pod), []
    for check in checks.CHECKS:
        if _applies(check, view, version):
            for container, field, detail, path in check.rule(view, version):
                file, line = locate(path) if locate else (None, None)
                found.append(
                    Violation(
                        level=check.level,
                        check=check.id,
                        container=container,
                        field=field,
                        detail=detail,
                        file=file,
                        line=line,
                    )
                )
    return found


def strictest(found: Iterable[Violation]) -> str:
    return LEVELS[min((LEVELS.index(each.level) for each in found), default=len(LEVELS)) - 1]


def blocking(found: Iterable[Violation], level: str) -> list[Violation]:
    """What must be mended to pass a level. Where two checks are about one field, the stricter stands."""
    within = [each for each in found if LEVELS.index(each.level) <= LEVELS.index(level)]
    overridden = {(_OVERRIDES[each.check], each.container, each.field) for each in within}
    return [each for each in within if (each.check, each.container, each.field) not in overridden]


def policy_version(label: str, server: int | None = None) -> int:
    """The minor that a version label comes to. It is above `checks.NEWEST` if its rules are not known."""
    asked = strictness(ENFORCE_VERSION, label)
    if server is None:
        return checks.NEWEST if asked == float("inf") else int(asked)
    return int(min(asked, server))


def server_minor(version: Json) -> int | None:
    """From the answer of `/version`. A server that emulates an older release judges as that one."""
    minor = re.match(r"\d+", str(version.get("emulationMinor") or version.get("minor")))
    return int(minor[0]) if minor else None


def _applies(check: checks.Check, pod: Pod, version: int) -> bool:
    windows, user_namespaces = check.spares_windows_since, check.spares_user_namespaces_since
    return version >= check.since and not (
        (windows is not None and version >= windows and pod.is_windows)
        or (user_namespaces is not None and version >= user_namespaces and pod.has_user_namespace)
    )
