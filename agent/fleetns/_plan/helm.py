"""Keeping out of the way of Helm, which fails on a key that another manager holds with another value."""

from collections import defaultdict
from collections.abc import Iterable

from fleetns._model.keys import Field, Key
from fleetns._model.problems import Problem
from fleetns._model.readings import ManifestKey
from fleetns._model.reasons import Reason
from fleetns._plan.live import LiveNamespace, is_pod_security
from fleetns._podsecurity.levels import LABELS, is_valid, strictness

HELM_NAME = Key(Field.LABEL, "name")
"""Helm gives it to each namespace that it installs into, with or without a manifest."""
LEVELS_NEVER_YIELD = "a declared level never yields to what may be a weaker one"


class Manifests:
    """What Namespace manifests set in one namespace, as git or Helm's ownership shows, or a stall hints."""

    def __init__(self, live: LiveNamespace, known: Iterable[ManifestKey]) -> None:
        self._live = live
        self._known: defaultdict[Key, list[ManifestKey]] = defaultdict(list)
        for each in known:
            self._known[each.key].append(each)

    def value_in_git(self, key: Key) -> str | None:
        return next((each.value for each in self._known.get(key, ()) if each.value is not None), None)

    def bear_on(self, key: Key) -> bool:
        return key in self._known or self._is_applied(key)

    def may_have(self, key: Key, value: str) -> bool:
        """Whether a key that is declared as `value` is Helm's to hold. Managers can be forged."""
        if not self.bear_on(key):
            return False
        return not any(_may_be_weaker(key, theirs, value) for theirs in self._values(key))

    def contradiction(self, key: Key, value: str) -> Problem | None:
        """For a key that Helm may have: why it is left with another value than the one declared."""
        theirs = self._live.values.get(key)
        if theirs in (None, value) or not self._is_applied(key) or _may_be_weaker(key, theirs, value):
            return None
        if set(self._values(key)) == {value}:
            return None
        place = next((f" ({each.place})" for each in self._known.get(key, ()) if each.place), "")
        return Problem(
            message=f"{key} is declared as {value!r}, but a Namespace manifest{place} sets it to {theirs!r}, "
            "and Fleet could not deploy that if fleetns overwrote it",
            remedy="Make them agree, or set it in only one. If no manifest does, remove the key by hand.",
            reason=Reason.SET_BY_HELM,
        )

    def obstruction(self, key: Key, value: str, why: str) -> Problem | None:
        """For a key that fleetns goes on holding: that this is why Fleet fails."""
        rival = next((each for each in self._known.get(key, ()) if each.value not in (None, value)), None)
        if rival is None:
            return None
        return Problem(
            message=f"Fleet cannot deploy bundle {rival.bundle}: its Namespace manifest sets {key} to "
            f"{rival.value!r}, but it stays {value!r}, because {why}",
            remedy=f"Make {rival.place or 'the manifest'} agree, or take the key out of it.",
            reason=Reason.BLOCKS_HELM,
        )

    def _is_applied(self, key: Key) -> bool:
        return key in self._live.applied_by_fleet and key != HELM_NAME

    def _values(self, key: Key) -> list[str | None]:
        """Git is newer than what Helm has applied."""
        return [each.value for each in self._known.get(key, ())] or [self._live.values[key]]


def _may_be_weaker(key: Key, theirs: str | None, ours: str) -> bool:
    if not (is_pod_security(key) and key.name in LABELS) or ours == "privileged":
        return False
    return (
        theirs is None
        or not is_valid(key.name, theirs)
        or strictness(key.name, theirs) < strictness(key.name, ours)
    )
