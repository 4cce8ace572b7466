"""Everything that is needed to reach one git remote."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Access:
    url: str = field(repr=False)
    secret_type: str = ""
    secret: Mapping[str, bytes] = field(default_factory=dict, repr=False, hash=False)
    """The data of a Secret in one of Fleet's formats."""
    known_hosts: bytes | None = None
    """SSH host keys, for when the Secret has none."""
    ca_bundle: bytes | None = None
    insecure_skip_tls_verify: bool = False
    trusted: bool = False
    """The operator gave the URL. It may then be local and, without a Secret, use their own git set-up."""
