"""The webhook's answer to an update. It comes from memory, and takes no lock."""

from collections.abc import Collection, Mapping

from fleetns._admission.reviews import Patch, Request
from fleetns._admission.shield import ACTING, ONLY_WATCHING, PROBE_MANAGER
from fleetns._admission.updates import is_ours, is_unshielded_removal, shield_update
from fleetns._model.keys import Field, Key, keyed
from fleetns._model.pins import Pin, pinned_labels

KeyNames = tuple[tuple[str, ...], tuple[str, ...]]
"""Of a bundle's labels, and of its annotations."""
Declared = Mapping[str, tuple[KeyNames, ...]]
"""What one repo declares, by namespace."""


class Shield:
    def __init__(self, agent_namespace: str, *, dry_run: bool) -> None:
        self._agent_namespace = agent_namespace
        self._dry_run = dry_run
        self._repos: Mapping[str, Declared] = {}
        self._pins: tuple[Pin, ...] = ()

    def declare(self, repos: Collection[str], changed: Mapping[str, Declared], pins: tuple[Pin, ...]) -> None:
        known = {**self._repos, **changed}
        self._repos, self._pins = {repo: known[repo] for repo in repos}, pins

    def acts_on(self, request: Request) -> bool:
        return not self._dry_run and self._concerns(request)

    def needs_reading(self, request: Request) -> bool:
        """Whether this update may come of a commit that Fleet has read first."""
        if request.old_object is None:
            return False
        old, new = request.old_object.metadata, request.object.metadata
        return is_unshielded_removal(request.manager, old, new) and not self._declared_in(old.name)

    def patch_for_update(self, request: Request) -> Patch:
        if request.old_object is None:
            return []
        old, new = request.old_object.metadata, request.object.metadata
        return shield_update(request.manager, old, new, self._declared_in(old.name))

    def warnings_for(self, request: Request) -> list[str]:
        is_probe = request.dry_run and request.manager == PROBE_MANAGER and self._concerns(request)
        return [ONLY_WATCHING if self._dry_run else ACTING] if is_probe else []

    def _concerns(self, request: Request) -> bool:
        """The configuration's match conditions are checked again, since a cluster may have lost them."""
        return (
            request.user_info.username.startswith(f"system:serviceaccount:{self._agent_namespace}:")
            and request.object.metadata.name != self._agent_namespace
            and not is_ours(request.manager)
        )

    def _declared_in(self, namespace: str) -> set[Key]:
        keys = set(keyed(pinned_labels(namespace, self._pins), {}))
        for declared in self._repos.values():
            for bundle in declared.get(namespace, ()):
                keys.update(Key(f, name) for f, names in zip(Field, bundle, strict=True) for name in names)
        return keys
