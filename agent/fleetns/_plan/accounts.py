"""Which service account a bundle writes as."""

from collections.abc import Set
from dataclasses import dataclass

from fleetns._model.outcomes import DEFAULT_ACCOUNT
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason


@dataclass(frozen=True, slots=True)
class Accounts:
    """The service accounts in the agent's namespace."""

    namespace: str
    existing: Set[str]
    never_as_self: bool = False

    def resolve(self, named: str | None) -> str | None:
        """None is fleetns itself."""
        return named or (DEFAULT_ACCOUNT if DEFAULT_ACCOUNT in self.existing else None)

    def user(self, account: str) -> str:
        return f"system:serviceaccount:{self.namespace}:{account}"

    def fault(self, account: str | None, *, required: bool) -> Problem | None:
        """The server would honour a deleted account's leftover bindings, so its existence is checked here."""
        if account is None and required:
            return Problem(
                message="a Policy requires a service account, and none resolves",
                remedy="Set serviceAccount in the GitRepo, or a default in the Policy.",
                reason=Reason.ACCOUNT_REQUIRED,
            )
        if account is None and self.never_as_self:
            return Problem(
                message="no service account resolves, and fleetns is set never to write as itself",
                remedy=f"Name one, or create {DEFAULT_ACCOUNT} in {self.namespace}.",
                reason=Reason.ACCOUNT_REQUIRED,
            )
        if account is not None and account not in self.existing:
            return Problem(
                message=f"service account {self.namespace}/{account} does not exist",
                remedy=f"Create it: kubectl -n {self.namespace} create serviceaccount {account}",
                reason=Reason.ACCOUNT_MISSING,
            )
        return None
