"""Everything that is needed to reach one git remote."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetns._git.urls import redact


@dataclass(frozen=True, slots=True, repr=False)
class Access:
    url: str
    secret_type: str = ""
    secret: Mapping[str, bytes] = field(default_factory=dict, repr=False, hash=False)
    """The data of a Secret in one of Fleet's formats."""
    known_hosts: bytes | None = None
    """SSH host keys, for when the Secret has none."""
    ca_bundle: bytes | None = None
    insecure_skip_tls_verify: bool = False
    trusted: bool = False
    """The operator gave the URL. It may then be local and, without a Secret, use their own git set-up."""

    def __repr__(self) -> str:
        return f"Access({redact(self.url)!r}, secret_type={self.secret_type!r}, trusted={self.trusted})"
