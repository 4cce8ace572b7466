"""What became of one of many clusters."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from fleetns._model.problems import Problem

T = TypeVar("T")

DEFAULT_TIMEOUT = 20
"""In seconds, for each cluster."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ContextResult(Generic[T]):
    """One kubeconfig context's part of `read_contexts`: a result, or else errors."""

    context: str
    reachable: bool
    """Whether the cluster answered in time and accepted the credentials. There may still be errors."""
    agent_namespace: str | None
    """The one that was given or found. None if it did not come to that."""
    result: T | None
    errors: tuple[Problem, ...]
