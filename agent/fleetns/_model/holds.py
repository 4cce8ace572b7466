"""Doubts about whether a key is really no longer declared. A new kind of doubt is a new `Hold`."""

import re
from dataclasses import dataclass
from enum import Flag, auto

from fleetns._model.reasons import Reason


class PruneKind(Flag):
    """Why a key seems due to go."""

    DROPPED = auto()
    """Its bundle is there, and does not declare it for this namespace."""
    VANISHED = auto()
    """Its bundle is gone from its repo."""
    DEPARTED = auto()
    """Its repo is gone from the configuration."""
    WRITTEN_BACK = auto()
    """It was pruned, and Fleet has set it again."""
    LEFTOVER = auto()
    """Only Fleet holds it, and it was never ours."""
    CONTESTED = auto()
    """Bundles disagree on its value. It does not go, so this is no part of `ANY`: a hold delays the error."""
    ONLY_FLEET_HOLDS = WRITTEN_BACK | LEFTOVER
    ANY = DROPPED | VANISHED | DEPARTED | WRITTEN_BACK | LEFTOVER


@dataclass(frozen=True, slots=True, kw_only=True)
class Hold:
    """Covers the prunes that fit each field from `kinds` down to `unless_managed_by`. None fits all."""

    cause: str
    remedy: str
    """How it is lifted."""
    reason: Reason = Reason.PRUNE_HELD

    kinds: PruneKind = PruneKind.ANY
    repo: str | None = None
    """Leftovers and the keys of departed repos fit every repo, since any may declare them."""
    repos: str | None = None
    """A regular expression for the start of the `repo/bundle` that would prune, whatever the kind."""
    path: str | None = None
    bundle: str | None = None
    namespace: str | None = None
    keys: frozenset[str] | None = None
    unless_managed_by: str | None = None

    delay: float | None = None
    """If set, it lifts once a reading of `repo`, begun this many seconds later, still lacks the key."""
    passes: bool = False
    """Whether it ends with nobody doing anything, as one with a delay does."""
    blocks: bool = False
    """Whether the key keeps its value even against a bundle that declares another."""
    repairs: bool = True
    """Whether the key is put back after drift. If not, it can be cleared by hand."""


def for_unseen_repos(prefix: str, cause: str, remedy: str) -> tuple[Hold, ...]:
    """For repos whose names start so, and that may be there though they are not listed."""
    gone = PruneKind.VANISHED | PruneKind.DEPARTED
    return (
        Hold(cause=cause, remedy=remedy, kinds=gone, repos=re.escape(prefix)),
        Hold(cause=cause, remedy=remedy, kinds=PruneKind.LEFTOVER),
    )
