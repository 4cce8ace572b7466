"""Connections to API servers, made on first use so that offline work never imports the client."""

import copy
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from fleetns._config.flags import Flags

if TYPE_CHECKING:
    from fleetns._kube.client import Kube


class Connections:
    def __init__(
        self, flags: Flags, *, offline: bool = False, may_write: Callable[[], bool] = lambda: True
    ) -> None:
        """`offline` work reaches for the cluster only when something named cannot be had elsewhere."""
        self._flags = flags
        self._may_write = may_write
        self._lock = threading.RLock()
        self._kube: Kube | None = None
        self._upstream: Kube | None = None
        self._ours: list[Kube] = []
        self.offline = offline
        self.reserved_accounts = frozenset({"fleet-agent", "fleetns"})
        """Those that no fleet.yaml may name: the Fleet agent's, and ours."""

    @property
    def kube(self) -> "Kube":
        from fleetns._kube.client import Kube
        from fleetns._kube.connect import connect

        with self._lock:
            if self._kube is None:
                if self._flags.api_client:
                    self._kube = Kube(self._flags.api_client, may_write=self._may_write)
                else:
                    self._kube = connect(self._flags.kubeconfig, self._flags.context, self._may_write)
                    self._ours.append(self._kube)
                self.reserved_accounts |= {self._kube.own_account or "fleetns"}
            return self._kube

    @property
    def upstream(self) -> "Kube":
        """The management cluster."""
        from fleetns._kube.connect import connect

        if not self._flags.upstream_kubeconfig:
            return self.kube
        with self._lock:
            if self._upstream is None:
                self._upstream = connect(self._flags.upstream_kubeconfig)
                self._ours.append(self._upstream)
            return self._upstream

    def acting_as(self, kube: "Kube") -> "Connections":
        """With this client in place of the first, whose account stays reserved. They close together."""
        other = copy.copy(self)
        other._kube = kube
        return other

    def close(self) -> None:
        for kube in self._ours:
            kube.close()
