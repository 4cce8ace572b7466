"""Which namespaces may be written while some repos are still being read."""

from fleetns._model.keys import keyed
from fleetns._model.managers import PINS
from fleetns._model.pins import pinned_labels
from fleetns._plan.desired import DesiredState
from fleetns._plan.enforcement import Enforcement
from fleetns._plan.live import LiveNamespace


def may_go_early(live: LiveNamespace, partial: DesiredState) -> bool:
    """A slow repo may have a new namespace's level, take over a pin's key, or contest a looser level."""
    pinned = keyed(pinned_labels(live.name, partial.pins or ()), {})
    if not live.uid or (partial.pins is not None and not live.held_by(PINS) <= pinned.keys()):
        return False
    enforcement = Enforcement(live, partial.pod_security)
    declared = (
        each for _, bundle in partial.declared_in(live.name) for each in keyed(bundle.labels, {}).items()
    )
    return not any(
        live.values.get(key) != value and enforcement.loosens(key, value) for key, value in declared
    )
