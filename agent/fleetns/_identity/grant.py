"""What the sidecar and its approver agree on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fleetns._config.syntax import name_fault, namespace_fault
from fleetns._model.problems import FleetnsError, Problem

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
SIGNER = "kubernetes.io/kube-apiserver-client"
LABEL_KEY, LABEL_VALUE = "app.kubernetes.io/name", "fleetns"
LONGEST_LIFETIME = 24 * 3600

_LONGEST_COMMON_NAME = 64


@dataclass(frozen=True, slots=True)
class Grant:
    """The one service account, as `NAMESPACE/NAME`, that may become the one user."""

    requester: str
    user: str

    def __post_init__(self) -> None:
        check_user(self.user)
        namespace, _, account = self.requester.partition("/")
        if namespace_fault(namespace) or name_fault(account, "service account"):
            message = f"the requester {self.requester!r} does not name a service account"
            remedy = "Write it as NAMESPACE/ACCOUNT, such as cattle-fleet-system/fleet-agent."
            raise FleetnsError(Problem(message=message, remedy=remedy))

    @property
    def username(self) -> str:
        return f"system:serviceaccount:{self.requester.replace('/', ':')}"

    @property
    def groups(self) -> frozenset[str]:
        """Those that the account's own token has."""
        namespace = self.requester.partition("/")[0]
        return frozenset(
            {"system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"}
        )


def conditions_of(request: Mapping[str, Any]) -> dict[str, Mapping[str, str]]:
    return {condition["type"]: condition for condition in request.get("status", {}).get("conditions", ())}


def check_user(user: str) -> None:
    """Raises unless a certificate may be made for this name."""
    if user.startswith("system:"):
        fault = "starts with `system:`, which Kubernetes keeps for its own components and accounts"
    elif not user.isprintable() or user != user.strip():
        fault = "has a control character, or a space at one end"
    elif not 0 < len(user.encode()) <= _LONGEST_COMMON_NAME:
        fault = f"is not 1 to {_LONGEST_COMMON_NAME} bytes long, as the name in a certificate must be"
    else:
        return
    remedy = "Choose a name that nothing else uses, such as `fleetns`."
    raise FleetnsError(Problem(message=f"the user {user!r} {fault}", remedy=remedy))
