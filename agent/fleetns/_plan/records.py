"""What the ledger remembers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetns._model.keys import Key
from fleetns._model.managers import bundle_manager

MANAGED_BY_RUN = "run"
AGENT_ORIGIN = "agent/"

DROPPED_FOR_SECONDS = 24 * 3600
"""How long a pruned key is watched, in case a Fleet agent that lags behind writes it back."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One bundle's part in one namespace."""

    repo: str
    bundle: str
    namespace: str
    path: str | None = None
    account: str | None = None
    keep_resources: bool = False
    origin: str = ""
    """`MANAGED_BY_RUN`, or `AGENT_ORIGIN` and the agent's registration, or empty after `sync` alone."""
    keys: frozenset[Key] = frozenset()
    dropped: Mapping[Key, int] = field(default_factory=dict)
    """When each was pruned, in Unix seconds."""
    displaced: Mapping[Key, str] = field(default_factory=dict)
    """Pod-security values to give back."""
    uid: str = ""
    """The namespace that `displaced` came from. One re-created under the same name is owed nothing."""
    enforced: Mapping[Key, str] = field(default_factory=dict)
    """Values that have passed `holdOnViolations`, so that restoring them after drift never waits."""

    @property
    def manager(self) -> str:
        return bundle_manager(self.repo, self.bundle)
