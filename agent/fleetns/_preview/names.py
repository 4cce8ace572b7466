"""The clusters of a report: as few as tell the whole story, each under a name of its own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fleetns._model.results import Change
from fleetns._preview.clusters import Subject

_EVERY = ("", "group default")


class Outcome(NamedTuple):
    site: str
    subject: Subject
    changes: tuple[Change, ...]
    repos: frozenset[int]
    """The identities of those that reach it. They tell a cluster that sites share from namesakes."""


def named(outcomes: Sequence[Outcome]) -> dict[str, Outcome]:
    by_title = defaultdict[tuple[str, bool], list[Outcome]](list)
    for title, outcome in _titled(outcomes):
        namesakes = by_title[title, outcome.subject.new.is_implied]
        if not any((each.repos, each.changes) == (outcome.repos, outcome.changes) for each in namesakes):
            namesakes.append(outcome)
    found: dict[str, Outcome] = {}
    for (title, is_implied), namesakes in by_title.items():
        namesakes = [each for each in namesakes if each.repos or each.changes] or namesakes[:1]
        suffix = " (implied)" if is_implied and (title, False) in by_title else ""
        places = [(each.site, each.subject.new.namespace) for each in namesakes]
        differing = [part for part in (0, 1) if len({place[part] for place in places}) > 1]
        for place, each in zip(places, namesakes, strict=True):
            name = "/".join([*(place[part] for part in differing), title]) + suffix
            found[f"{name} ({len(found)})" if name in found else name] = each
    return found


def _titled(outcomes: Sequence[Outcome]) -> Iterator[tuple[str, Outcome]]:
    families = defaultdict[object, list[Outcome]](list)
    for each in outcomes:
        subject = each.subject
        families[each.site, subject.new.namespace, subject.title, subject.new.is_implied].append(each)
    for family in families.values():
        plain, *variants = _telling(family)
        title = plain.subject.title
        if not plain.subject.new.is_implied:
            yield title, plain
        elif title in _EVERY and len(families) == 1:
            title = ""
            yield "any other cluster" if variants else "", plain
        else:
            yield (f"{title} otherwise" if variants else title) if title else "any other cluster", plain
        for each in variants:
            yield " with ".join(filter(None, (title, ", ".join(each.subject.traits)))), each


def _telling(family: Iterable[Outcome]) -> list[Outcome]:
    """Without each cluster that changes just as those with fewer of its traits do."""
    kept: list[tuple[set[str], Outcome]] = []
    for outcome in sorted(family, key=lambda each: len(each.subject.traits)):
        traits = set(outcome.subject.traits)
        wider = [(theirs, each) for theirs, each in kept if theirs < traits]
        nearest = [each for theirs, each in wider if not any(theirs < other for other, _ in wider)]
        if not nearest or any(each.changes != outcome.changes for each in nearest):
            kept.append((traits, outcome))
    return [outcome for _, outcome in kept]
