"""Fleet for the tests: `RealFleet` runs its programs, and `FleetDouble` is held to what they do."""

from tests.support.fleet.crds import PLURALS, REAL_DATA, fleet_crds

__all__ = ["PLURALS", "REAL_DATA", "fleet_crds"]
