"""What a pass needs to know of the cluster: three lists, or three watches."""

from collections.abc import Callable
from typing import Any

from fleetns._config.flags import FLEET_NAMESPACE
from fleetns._config.syntax import closest
from fleetns._kube.client import Json, Kube
from fleetns._kube.watch import Mirror
from fleetns._ledger.store import FALLBACK_NAMESPACE, Ledger
from fleetns._model.problems import Problem, usage
from fleetns._model.reasons import Reason
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace

NAMESPACES = "/api/v1/namespaces"

_FLEET_NAMESPACES = (FLEET_NAMESPACE, "cattle-fleet-local-system")


class ClusterState:
    def __init__(
        self,
        kube: Kube,
        agent_namespace: str,
        *,
        never_as_self: bool = False,
        parse: Callable[[Json], LiveNamespace] = LiveNamespace.abridged,
    ) -> None:
        self._never_as_self = never_as_self
        self.kube = kube
        self.agent_namespace = agent_namespace
        self.namespaces = Mirror[LiveNamespace](kube, NAMESPACES, parse, metadata_only=True)
        self.service_accounts = Mirror(
            kube, f"{NAMESPACES}/{agent_namespace}/serviceaccounts", lambda _: True, metadata_only=True
        )
        self.ledger = Ledger(kube, agent_namespace)

    @property
    def mirrors(self) -> tuple[Mirror[Any], ...]:
        return self.namespaces, self.service_accounts, self.ledger.mirror

    @property
    def home(self) -> str:
        """Where the ledger and the status objects go."""
        return self.agent_namespace if self.namespaces.get(self.agent_namespace) else FALLBACK_NAMESPACE

    def load(self) -> None:
        for mirror in self.mirrors:
            mirror.load()
        self.ledger.load_fallback()

    def check_home(self) -> list[Problem]:
        """Without the agent's namespace no account resolves, so a slip in its name must not go unnoticed."""
        if self.home == self.agent_namespace:
            return []
        missing = f"the agent's namespace, {self.agent_namespace}, does not exist"
        fleets = [name for name in _FLEET_NAMESPACES if self.namespaces.get(name)]
        if meant := closest(self.agent_namespace, fleets, cutoff=0.8):
            raise usage(f"{missing}, but {meant} does", f"Pass --agent-namespace {meant}.")
        message = f"{missing}, so no service account resolves, and the ledger is in {FALLBACK_NAMESPACE}"
        return [
            Problem(
                message=message,
                remedy="If Fleet runs here, check --agent-namespace.",
                reason=Reason.NO_AGENT_NAMESPACE,
            )
        ]

    def accounts(self) -> Accounts:
        return Accounts(self.agent_namespace, self.service_accounts.snapshot().keys(), self._never_as_self)

    def namespace(self, name: str) -> LiveNamespace:
        return self.namespaces.get(name) or LiveNamespace(name)

    def concerning(self, desired: DesiredState) -> list[str]:
        return sorted(desired.namespaces(self.namespaces.snapshot().values(), self.ledger.view().slots()))
