"""What a pass needs to know of the cluster: three lists, or three watches."""

from typing import Any

from fleetns._engine.ledger import FALLBACK_NAMESPACE, Ledger
from fleetns._kube.client import Kube
from fleetns._kube.watch import Mirror
from fleetns._plan.accounts import Accounts
from fleetns._plan.intent import Intent
from fleetns._plan.live import LiveNamespace

NAMESPACES = "/api/v1/namespaces"


class ClusterState:
    def __init__(self, kube: Kube, agent_namespace: str, *, never_as_self: bool = False) -> None:
        self._never_as_self = never_as_self
        self.kube = kube
        self.agent_namespace = agent_namespace
        self.namespaces = Mirror(kube, NAMESPACES, LiveNamespace.parse, metadata_only=True)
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

    def accounts(self) -> Accounts:
        return Accounts(self.agent_namespace, self.service_accounts.snapshot().keys(), self._never_as_self)

    def namespace(self, name: str) -> LiveNamespace:
        return self.namespaces.get(name) or LiveNamespace(name)

    def concerning(self, intent: Intent) -> list[str]:
        return sorted(intent.namespaces(self.namespaces.snapshot().values(), self.ledger.view().slots()))
