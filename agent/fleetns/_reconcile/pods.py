"""Asking the server whether running pods would violate a stricter level.

It says so only in warnings, which are free text. So any warning counts, unless it has another cause.
"""

import re
from collections.abc import Iterable, Sequence

from fleetns._kube.client import ApiError
from fleetns._plan.enforcement import ENFORCEMENT
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Step
from fleetns._reconcile.replies import values_of
from fleetns._reconcile.writer import CANARY, Writer

# The server drops warnings without notice once it has sent this many characters.
_WARNING_BUDGET = 4096
_EXEMPT = re.compile(r'namespace "(.*)" is exempt from Pod Security, and the policy \(.*\) will be ignored')


def last_to_enforce(steps: Sequence[Step]) -> Step | None:
    """The last step in which a bundle changes the level or its version."""
    enforcing = (step for step in reversed(steps) if values_of(step.changes).keys() & ENFORCEMENT)
    return next((step for step in enforcing if step.write.claim), None)


def violations(writer: Writer, step: Step, steps: Sequence[Step], live: LiveNamespace) -> list[str]:
    """Why the pods are not known to pass the level and version that `steps` leave. Asks as `step` would."""
    planned = values_of(change for each in steps for change in each.changes)
    enforcement = {key: planned[key] for key in ENFORCEMENT if key in planned}
    others = {key: value for key, value in values_of(step.changes).items() if key not in ENFORCEMENT}
    warnings = writer.try_values(step, {**others, **enforcement}, live, canary=True).warnings
    if not warnings:
        return ["the API server's warnings do not reach fleetns, so a proxy must be dropping them"]
    doubts = unexplained(warnings, live.name)
    if doubts:
        try:
            # Pod Security looks at no pod while the level and version stay as they are.
            constant = writer.try_values(step, others, live).warnings
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            constant = ()
        doubts = [warning for warning in doubts if warning not in constant]
    if not doubts and sum(map(len, warnings)) >= _WARNING_BUDGET:
        return ["admission webhooks give too many warnings for the API server to add its own"]
    return doubts


def unexplained(warnings: Iterable[str], namespace: str) -> list[str]:
    return [warning for warning in warnings if CANARY not in warning and not says_exempt(warning, namespace)]


def says_exempt(warning: str, namespace: str) -> bool:
    found = _EXEMPT.fullmatch(warning)
    return found is not None and found[1] == namespace
