"""Connections to API servers, made on first use so that offline work never imports the client."""

import threading
from typing import TYPE_CHECKING

from fleetns._engine.options import Request

if TYPE_CHECKING:
    from fleetns._kube.client import Kube

_ALWAYS_RESERVED = frozenset({"fleet-agent", "fleetns"})


class Links:
    def __init__(self, request: Request, *, offline: bool = False) -> None:
        """`offline` work reaches for the cluster only when something named cannot be had elsewhere."""
        self._request = request
        self._lock = threading.RLock()
        self._kube: Kube | None = None
        self._upstream: Kube | None = None
        self._ours: list[Kube] = []
        self._reserved = _ALWAYS_RESERVED
        self.offline = offline

    @property
    def kube(self) -> "Kube":
        from fleetns._kube.client import Kube
        from fleetns._kube.connect import connect

        with self._lock:
            if self._kube is None:
                if self._request.api_client:
                    self._kube = Kube(self._request.api_client)
                else:
                    self._kube = connect(self._request.kubeconfig, self._request.context)
                    self._ours.append(self._kube)
                self._reserved |= {self._kube.own_account or "fleetns"}
            return self._kube

    @property
    def upstream(self) -> "Kube":
        """The management cluster."""
        from fleetns._kube.connect import connect

        if not self._request.upstream_kubeconfig:
            return self.kube
        with self._lock:
            if self._upstream is None:
                self._upstream = connect(self._request.upstream_kubeconfig)
                self._ours.append(self._upstream)
            return self._upstream

    @property
    def reserved_accounts(self) -> frozenset[str]:
        """Those that no fleet.yaml may name: the Fleet agent's, and ours."""
        return self._reserved

    def act_as(self, kube: "Kube") -> None:
        """Use this client in place of the first, whose account stays reserved."""
        self._kube = kube

    def close(self) -> None:
        for kube in self._ours:
            kube.close()
