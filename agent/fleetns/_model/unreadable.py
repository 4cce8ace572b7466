"""What a tree says about a file that it cannot give, in the same words on disk and in git."""

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason


class TooLargeError(FleetnsError):
    """Unlike other failures to read, this one lasts as long as the file's content."""


def unreadable(path: str, cause: str, remedy: str = "") -> FleetnsError:
    return FleetnsError(
        Problem(file=path, message=f"cannot be read: {cause}", remedy=remedy, reason=Reason.UNREADABLE)
    )


def too_large(path: str, limit: int) -> FleetnsError:
    cause = f"it is larger than the limit of {limit:,} bytes"
    return TooLargeError(*unreadable(path, cause, "Make the file smaller.").problems)
