"""What the commands that take --contexts have in common."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

import fleetns
from fleetns._model.contexts import DEFAULT_TIMEOUT, ContextResult

T = TypeVar("T")


def reads_many(contexts: Sequence[str], timeout: float | None, options: dict[str, Any]) -> bool:
    """If so, `context` is taken out of the options."""
    if not contexts and timeout is not None:
        raise click.UsageError("--timeout goes with --contexts.")
    if contexts and options.pop("context") is not None:
        raise click.UsageError("Give either --context or --contexts.")
    return bool(contexts)


def side_by_side(
    read: Callable[..., T], contexts: Sequence[str], timeout: float | None, **connection: Any
) -> tuple[ContextResult[T], ...]:
    from fleetns._cli.output.text import Printer

    seconds = DEFAULT_TIMEOUT if timeout is None else timeout
    with Printer().progress() as progress:
        return fleetns.read_contexts(read, contexts, timeout=seconds, progress=progress, **connection)
