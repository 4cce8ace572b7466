"""Field-manager names. They are stored in clusters, so they never change."""

from hashlib import sha256

BUNDLE_PREFIX = "fleetns/"
PINS = "fleetns-pins"
RESTORED = "fleetns-restored"
RELEASED = "fleetns-released"
FLEET = "fleetagent"

AT_BIRTH = "1970-01-01T00:00:00Z"
"""The time in a manager's entry from a namespace's birth, until that manager first changes something."""


def bundle_manager(repo: str, bundle: str) -> str:
    """At most 128 bytes, which is the API server's limit."""
    return f"{repo_prefix(repo)}{_cut(bundle, 63)}"


def repo_prefix(repo: str) -> str:
    """What the managers of all the repo's bundles start with."""
    return f"{BUNDLE_PREFIX}{_cut(repo, 56)}/"


def split_manager(manager: str) -> tuple[str, str] | None:
    """The repo and bundle in a bundle's manager, either perhaps cut short; None for anybody else's."""
    repo, slash, bundle = manager.removeprefix(BUNDLE_PREFIX).partition("/")
    return (repo, bundle) if manager.startswith(BUNDLE_PREFIX) and slash else None


def is_bystander(manager: str) -> bool:
    """Anybody but Fleet, a bundle or a pin. A value that was given back is still its first owner's."""
    return manager not in (FLEET, PINS) and split_manager(manager) is None


def _cut(name: str, limit: int) -> str:
    # Repo and bundle names are Kubernetes names, hence ASCII: characters are bytes.
    if len(name) <= limit:
        return name
    return f"{name[: limit - 9]}~{sha256(name.encode()).hexdigest()[:8]}"
