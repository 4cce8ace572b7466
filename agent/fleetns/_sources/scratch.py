"""Room for what lasts no longer than the process."""

from tempfile import TemporaryDirectory

from fleetns._model.problems import usage


def scratch_directory(parent: str | None = None) -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="fleetns-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise usage(f"cannot make a scratch directory: {error}", "Mount a writable volume there.") from error
