"""A bundle's files, which only an audit asks a source for."""

from dataclasses import dataclass
from typing import NamedTuple

from fleetns._model.problems import Problem


class File(NamedTuple):
    path: str
    """In the repository, free of symlinks."""
    content: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class Contents:
    fleet_file: File | None
    fleet_deploys: bool
    """Whether it holds anything but its fleet file, so that Fleet makes a bundle of it."""
    is_confined: bool
    """Whether Fleet puts every object in the bundle's namespace, whichever it names."""
    manifests: tuple[File, ...] = ()
    """Those that Fleet deploys as they stand."""
    in_other_overlays: tuple[File, ...] = ()
    """Those that only other clusters get. They are read only if it is not known which this one is."""
    warnings: tuple[Problem, ...] = ()
    """What Fleet renders first, such as a chart."""
    errors: tuple[Problem, ...] = ()
    """What could not be read."""
