"""Bundles of two repos with one name. Both still apply, or a tenant could freeze another's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason


class Namesakes:
    """Remembers its last answer, since `run` asks at each event and the names seldom change."""

    def __init__(self) -> None:
        self._names: Sequence[tuple[str, tuple[str, ...]]] = []
        self._errors: Mapping[str, list[Problem]] = {}
        self._marked: dict[str, tuple[Reading, Reading]] = {}
        """By repo: the reading as it was given, and with the errors."""

    def marked(self, readings: Sequence[Reading]) -> tuple[Reading, ...]:
        """With an error, and no hold, for each bundle whose name an earlier repo has too."""
        names = [(each.repo, each.bundle_names) for each in readings if each.bundles]
        if names != self._names:
            self._names, self._marked = names, {}
            self._errors = _collisions(readings) if len(names) > 1 else {}
        return tuple(self._mark(each) if each.repo in self._errors else each for each in readings)

    def _mark(self, reading: Reading) -> Reading:
        given, marked = self._marked.get(reading.repo, (None, reading))
        # Lines take no part in equality, so bundles that were read anew count as changed.
        if given is None or given.bundles is not reading.bundles or given != reading:
            marked = replace(reading, errors=(*reading.errors, *self._errors[reading.repo]))
        elif given is not reading and reading.read_at is not None:
            marked = marked.confirmed_at(reading.read_at)
        self._marked[reading.repo] = reading, marked
        return marked


def _collisions(readings: Sequence[Reading]) -> dict[str, list[Problem]]:
    first_in: dict[str, str] = {}
    errors = defaultdict(list)
    for bundle in (bundle for each in readings for bundle in each.bundles):
        if first_in.setdefault(bundle.name, bundle.repo) != bundle.repo:
            error = Problem(
                message=f"repo {first_in[bundle.name]} also has a bundle named {bundle.name}",
                remedy="Give one of them another `name` in its fleet file.",
                reason=Reason.NAME_COLLISION,
                repo=bundle.repo,
                bundle=bundle.name,
            )
            errors[bundle.repo].append(error)
    return dict(errors)
