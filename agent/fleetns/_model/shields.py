"""What could be learnt of the shield on one cluster."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class InstalledShield:
    has_policy: bool = False
    """Whether the admission policy is bound, and that of this release."""
    has_webhook: bool = False
    """Whether the webhook is that of this release, and was seen to act."""
    agent_namespace: str = ""
    """The one namespace for which the webhook is not called."""
    repos: frozenset[str] | None = None
    """Those whose bundles the webhook knows. None is all."""
    doubt: str = ""
    """Why there may be more of a shield than was seen."""
