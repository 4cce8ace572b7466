"""What a tree says about a file that it cannot give, in the same words on disk and in git."""

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason


def unreadable(path: str, cause: str, remedy: str = "") -> FleetnsError:
    return FleetnsError(
        Problem(file=path, message=f"cannot be read: {cause}", remedy=remedy, reason=Reason.UNREADABLE)
    )


def too_large(path: str, limit: int) -> FleetnsError:
    return unreadable(path, f"it is larger than the limit of {limit:,} bytes", "Make the file smaller.")
