"""Telling when an update by the Fleet agent has deleted somebody else's important key."""

from collections.abc import Iterator, Sequence

from fleetns._model.declarations import Declaration
from fleetns._model.keys import Field, keyed
from fleetns._model.managers import FLEET, is_bystander
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.live import LiveNamespace, is_pod_security
from fleetns._podsecurity.rancher import PROJECT


def losses(old: LiveNamespace, new: LiveNamespace, bundles: Sequence[Declaration]) -> Iterator[Problem]:
    """`bundles` are those that declare the namespace.

    The server does not record who removed a key, so this goes by the mark that Fleet's update leaves.
    """
    if old.uid != new.uid:
        return
    for key in sorted(old.values.keys() - new.values.keys()):
        holders = old.holders(key)
        if not (is_pod_security(key) or key == PROJECT) or (holders and not any(map(is_bystander, holders))):
            continue
        if bundle := _culprit(key.field, old, new, bundles):
            yield Problem(
                message=f"{key}={old.values[key]}, set by {', '.join(sorted(holders)) or 'somebody else'}, "
                f"vanished from namespace {new.name} in what looks like an update by the Fleet agent",
                remedy="Set it again, and install the shield (fleetns shield) to stop that.",
                reason=Reason.FOREIGN_KEY_DELETED,
                repo=bundle.repo,
                bundle=bundle.name,
                namespace=new.name,
            )


def _culprit(
    field: Field, old: LiveNamespace, new: LiveNamespace, bundles: Sequence[Declaration]
) -> Declaration | None:
    """A bundle for which Fleet has either just set something, or left nothing but what it declares."""
    fleet_wrote = any(old.values.get(key) != new.values[key] for key in new.held_by(FLEET))
    remaining = {key for key in new.values if key.field is field}
    is_all = field is Field.LABEL or not new.is_abridged
    for bundle in bundles:
        declared = {key for key in keyed(bundle.labels, bundle.annotations) if key.field is field}
        if fleet_wrote or (declared and is_all and remaining <= declared):
            return bundle
    return None
