"""The Secret in which the Fleet agent keeps its registration, and which Cluster that makes this."""

from base64 import b64decode
from collections.abc import Callable
from typing import TypeVar

from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.watch import Mirror
from fleetns._sources.specs import Registered

T = TypeVar("T")

AGENT_SECRET = "fleet-agent"


def agent_secret(kube: Kube, namespace: str, convert: Callable[[Json], T]) -> Mirror[T]:
    """The selector lets RBAC grant this one Secret."""
    path = f"/api/v1/namespaces/{namespace}/secrets"
    return Mirror(kube, path, convert, params={"fieldSelector": f"metadata.name={AGENT_SECRET}"})


def text_in(secret: Json, key: str) -> str:
    return b64decode((secret.get("data") or {}).get(key, "")).decode(errors="replace").strip()


class Registration:
    """Keeps two names of the Secret, and nothing of its credential. The right to read it is optional."""

    def __init__(self, kube: Kube, agent_namespace: str) -> None:
        self.mirror = agent_secret(kube, agent_namespace, _registered)
        self._last_known: Registered | None = None

    def load(self) -> None:
        try:
            self.mirror.load()
        except ApiError as error:
            if error.status != 403:
                raise

    def is_listed(self, since: float) -> bool:
        trouble = self.mirror.trouble
        if self.mirror.listed_at > since or (trouble and trouble.status == 403):
            return True
        return self.mirror.is_listed(since)

    def cluster(self) -> Registered | None:
        """The last one outlives the Secret, which is gone for a while when the agent registers anew."""
        self._last_known = self.mirror.get(AGENT_SECRET) or self._last_known
        return self._last_known


def _registered(secret: Json) -> Registered | None:
    name = text_in(secret, "clusterName")
    return Registered(name, text_in(secret, "clusterNamespace")) if name else None
