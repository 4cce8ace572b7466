"""What a bundle declares for one cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetns._model.keys import Field


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """Where a key is declared."""

    field: Field
    key: str
    file: str | None
    line: int | None = None
    customization: str | None = None
    """Its name, or else its place in the file. None is the top level."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Declaration:
    """One bundle, resolved for one cluster."""

    name: str
    repo: str
    path: str
    """The bundle's directory in the repository, `.` for the root."""
    namespace: str
    service_account: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    paused: bool = False
    keep_resources: bool = False
    origins: tuple[Origin, ...] = field(default=(), compare=False, repr=False)
