"""The holds that come of how a source is read, whatever its files say."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from fleetns._config.flags import Flags
from fleetns._model.holds import Hold, PruneKind
from fleetns._model.reasons import Reason
from fleetns._model.repos import ORIGINS

_ALLOW_EMPTY = "If that is meant, pass --allow-empty."

OUTDATED_CONFIGURATION = Hold(
    cause="the newest configuration is not in force, and may say where it is declared",
    remedy="The prune goes ahead once it is; see the repo's errors.",
    kinds=PruneKind.VANISHED | PruneKind.DEPARTED | PruneKind.LEFTOVER,
)
PARTLY_READ = Hold(
    cause="some bundles were left unread, and may declare it",
    remedy="Run without SOURCE, --name and --path.",
    kinds=PruneKind.LEFTOVER,
)
STILL_READING = Hold(
    cause="some repos are still being read, and may declare it",
    remedy="The prune goes ahead once they have been.",
    passes=True,
)


def for_guessed_name(repo: str) -> Hold:
    cause, remedy = "the bundle has vanished, but the source's name is only a guess", f"Pass --name {repo}."
    return Hold(cause=cause, remedy=remedy, kinds=PruneKind.VANISHED, repo=repo, blocks=True, repairs=False)


def for_emptiness(cause: str, kinds: PruneKind, repo: str | None) -> Hold:
    return Hold(cause=cause, remedy=_ALLOW_EMPTY, reason=Reason.EMPTY, kinds=kinds, repo=repo, blocks=True)


def for_empty_repo(repo: str) -> Hold:
    return for_emptiness("the repo has no bundles at all for this cluster", PruneKind.VANISHED, repo)


def for_new_registration(repo: str, managed_by: str) -> Hold:
    cause = "the agent has registered anew, and Fleet may not have sent the bundle yet"
    kinds = PruneKind.VANISHED
    return Hold(cause=cause, remedy=_ALLOW_EMPTY, kinds=kinds, repo=repo, unless_managed_by=managed_by)


def for_delay(cause: str, kinds: PruneKind, repo: str | None, flags: Flags) -> Hold:
    remedy = (
        f"`run` or `sync` prunes it once it has been undeclared for --prune-delay ({flags.prune_delay:g}s)."
    )
    return Hold(cause=cause, remedy=remedy, kinds=kinds, repo=repo, delay=flags.prune_delay)


def for_departures(flags: Flags, left: Collection[str]) -> Iterator[Hold]:
    """Each kind is emptied by itself, as when its CRD goes, so `left` has the origins that have a repo."""
    yield for_delay("its repo has left, and may be on its way back", PruneKind.DEPARTED, None, flags)
    for origin, start in () if flags.allow_empty else ORIGINS.items():
        if origin not in left:
            cause = f"the configuration has {f'no {origin} left' if left else 'no repos at all'}"
            empty = for_emptiness(cause, PruneKind.DEPARTED, None)
            yield replace(empty, repos=start, remedy="If that is meant, restart `run` with --allow-empty.")


def sparing(repos: Collection[str], holds: Iterable[Hold]) -> tuple[Hold, ...]:
    """A hold on all repos whose names start so is not meant for these, which have been read whole."""
    others = f"(?!(?:{'|'.join(map(re.escape, repos))})/)"
    return tuple(replace(each, repos=others + each.repos) if each.repos else each for each in holds)


@lru_cache(maxsize=1024)  # Each repo's commit asks for those of all repos.
def until_fetched(repo: str) -> Hold:
    cause = "Fleet may have set it from a commit that fleetns has yet to fetch"
    kinds = PruneKind.ONLY_FLEET_HOLDS
    return Hold(cause=cause, remedy="It goes after the next fetch.", kinds=kinds, repo=repo, delay=0)
