"""The live objects of one Fleet namespace, and of those that BundleNamespaceMappings join to it."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fleetns._bundle.membership import mapped_namespaces
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import API_VERSION, MADE_BY
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.watch import Mirror
from fleetns._model.holds import for_unseen_repos
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.reasons import Reason
from fleetns._model.repos import MAPPED, repo_name
from fleetns._sources.essentials import essentials
from fleetns._sources.namedsecrets import NamedSecrets, secret_names
from fleetns._sources.upstream import advised

MAX_MAPPED_NAMESPACES = 50
"""Each costs five watches."""

_DECLARING = ("GitRepo", "HelmOp", "Bundle")
_RULES = ("Policy", "GitRepoRestriction")
_MAPPING = "BundleNamespaceMapping"
_RELISTED = (*_DECLARING, _MAPPING)
"""A repo can leave by way of any of these, and is pruned only after a new list."""
_CLUSTERS = ("Cluster", "ClusterGroup")
_NEEDED = ("GitRepo", *_RULES, *_CLUSTERS, "Secret")
"""In the workspace itself. A right on anything else may be lacking."""

_Check = Callable[[Mirror[Json]], None]


class _Collection(NamedTuple):
    kind: str
    namespace: str = ""
    names: frozenset[str] = frozenset()
    """Of Secrets, those that are wanted."""

    @property
    def plural(self) -> str:
        return "policies" if self.kind == "Policy" else f"{self.kind.lower()}s"


class _Unlisted(Exception):  # noqa: N818 (it is no error)
    """A collection has yet to be listed."""


class Workspace:
    def __init__(self, kube: Kube, namespace: str, flags: Flags) -> None:
        self._kube, self._namespace, self._flags = kube, namespace, flags
        self._lock = threading.Lock()
        self._closed = False
        self._follow: Callable[[str, Mirror[Json]], object] = lambda *_: None
        # Policies are listed after what they govern, so that none is missed that came before it.
        self._own = [_Collection(kind, namespace) for kind in (*_DECLARING, *_RULES, *_CLUSTERS)]
        self._secrets = NamedSecrets(kube, namespace)
        self._mirrors: dict[_Collection, Mirror[Json]] = {}

    def watch(self, follow: Callable[[str, Mirror[Json]], object]) -> None:
        """`follow` is given each mirror, as it comes to be needed."""
        self._follow = follow
        for collection, mirror in self._mirrors.items():
            follow(collection.kind, mirror)

    def read(self, files: Configuration, base: Configuration | None = None) -> Configuration:
        """`base` is another revision of the files, whose Secrets are needed too."""
        configuration, _ = self._gather(files, Mirror.load, base)
        if not any(m.snapshot() for c, m in self._mirrors.items() if c.namespace == self._namespace):
            message = f"Fleet has no GitRepo, Cluster or anything else in the namespace {self._namespace}"
            raise usage(message, "Check --from-fleet. It is usually fleet-default or fleet-local.")
        return configuration

    def over(self, files: Configuration, since: float) -> tuple[Configuration, float] | None:
        """As watched, and when its repos were last listed. None until all has been listed after `since`."""

        def check(mirror: Mirror[Json]) -> None:
            if not mirror.is_listed(since):
                raise _Unlisted

        try:
            return self._gather(files, check)
        except _Unlisted:
            return None

    def relist(self, trusted_from: float) -> None:
        for collection, mirror in list(self._mirrors.items()):
            if collection.kind in _RELISTED or mirror.listed_at <= trusted_from:
                mirror.relist()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for mirror in self._mirrors.values():
                mirror.close()

    def _gather(
        self, files: Configuration, check: _Check, base: Configuration | None = None
    ) -> tuple[Configuration, float]:
        """In rounds, since each says what the next needs."""
        own = self._granted([*self._own, _Collection(_MAPPING)], check)
        configuration = files.with_objects(_objects(own.values()))
        names = secret_names(self._namespace, (configuration, files, base or files))
        secrets = _Collection("Secret", self._namespace, names)
        mirror = self._mirror(secrets)
        self._is_granted(secrets, mirror, check)
        # Unlike `snapshot`, this does not wait for a Secret that is being fetched.
        configuration = configuration.with_objects(filter(None, map(mirror.get, sorted(names))))
        has_mappings = any(each.metadata.namespace != self._namespace for each in configuration.mappings)
        # If this is refused, a mapping that needs the workspace's labels says so.
        labelled = self._granted([_Collection("Namespace")] if has_mappings else [], check)
        configuration = configuration.with_objects(_objects(labelled.values()))
        # Only the Cluster's namespace tells mapped objects from the workspace's own.
        homes = {each.metadata.namespace for each in configuration.clusters}
        has_cluster = self._namespace in homes and "" not in homes
        mapped = mapped_namespaces(configuration, self._namespace) if has_cluster else []
        kinds = (*_DECLARING, *_RULES)
        theirs = self._granted(
            (_Collection(k, n) for n in mapped[:MAX_MAPPED_NAMESPACES] for k in kinds), check
        )
        self._keep({*own, secrets, *labelled, *theirs})

        asked = own | theirs
        refused = [each for each, mirror in asked.items() if mirror is None]
        # A Policy that is not known is not an absent one.
        shut = {each.namespace for each in refused if each.kind in _NEEDED}
        configuration = configuration.with_objects(
            _objects(m for c, m in theirs.items() if c.namespace not in shut)
        )
        for namespace in dict.fromkeys(each.namespace for each in refused):
            configuration = self._lacking(
                configuration, [each for each in refused if each.namespace == namespace]
            )
        for namespace in mapped[MAX_MAPPED_NAMESPACES:]:
            cause = f"{namespace} is not read: more than {MAX_MAPPED_NAMESPACES} namespaces are mapped here"
            excess = Problem(message=cause, remedy="Use --from-agent.", reason=Reason.TOO_LARGE)
            configuration = _missing(configuration, excess, [repo_name("GitRepo", "", namespace)])
        return configuration, min(m.listed_at for c, m in asked.items() if m and c.kind in _RELISTED)

    def _granted(
        self, wanted: Iterable[_Collection], check: _Check
    ) -> dict[_Collection, Mirror[Json] | None]:
        mirrors = {each: self._mirror(each) for each in wanted}
        return {
            each: mirror if self._is_granted(each, mirror, check) else None
            for each, mirror in mirrors.items()
        }

    def _is_granted(self, collection: _Collection, mirror: Mirror[Json], check: _Check) -> bool:
        try:
            check(mirror)
        except ApiError as error:
            kind, namespace, _ = collection
            if error.status == 403 and not (namespace == self._namespace and kind in _NEEDED):
                return False
            problem = advised(error.problems[0], self._flags)
            remedy = (
                "Is Fleet installed there? See --upstream-kubeconfig."
                if error.status == 404
                else problem.remedy
            )
            message = (
                f"cannot read Fleet's {kind} objects in {namespace or 'all namespaces'}: {problem.message}"
            )
            raise FleetnsError(replace(problem, message=message, remedy=remedy)) from error
        return True

    def _lacking(self, configuration: Configuration, refused: list[_Collection]) -> Configuration:
        """With what comes of the rights that are lacking in one namespace."""
        namespace, kinds = refused[0].namespace, [each.kind for each in refused]
        mapped_from = "" if namespace == self._namespace else namespace
        loss, prefixes = "the bundles that a mapping sends here are", [repo_name("GitRepo", "", mapped_from)]
        if not namespace:
            loss, prefixes = "any bundles that they send here are", [MAPPED]
        elif set(kinds).isdisjoint(_NEEDED):
            loss, prefixes = "any keys that those declare are", [repo_name(k, "", mapped_from) for k in kinds]
        what = f"{', '.join(each.plural for each in refused)} in {namespace or 'all namespaces'}"
        warning = Problem(
            message=f"fleetns may not read Fleet's {what}, so {loss} not applied",
            remedy=f"On the management cluster, let it list and watch {what}.",
            reason=Reason.FORBIDDEN,
        )
        return _missing(configuration, warning, prefixes)

    def _mirror(self, collection: _Collection) -> Mirror[Json]:
        with self._lock:
            if collection not in self._mirrors:
                self._mirrors[collection] = mirror = self._new_mirror(collection)
                if self._closed:
                    mirror.close()
                else:
                    self._follow(collection.kind, mirror)
            return self._mirrors[collection]

    def _keep(self, wanted: set[_Collection]) -> None:
        with self._lock:
            for collection in self._mirrors.keys() - wanted:
                self._mirrors.pop(collection).close()

    def _new_mirror(self, collection: _Collection) -> Mirror[Json]:
        kind, namespace, names = collection
        if kind == "Secret":
            return self._secrets.mirror(names)
        group = "/api/v1" if kind == "Namespace" else f"/apis/{API_VERSION}"
        params: Mapping[str, Mapping[str, str]] = {
            "Bundle": {"labelSelector": ",".join(f"!{label}" for label in MADE_BY.values())},
            "Namespace": {"fieldSelector": f"metadata.name={self._namespace}"},
        }
        return Mirror(
            self._kube,
            f"{group}{f'/namespaces/{namespace}' if namespace else ''}/{collection.plural}",
            partial(essentials, kind),
            params=params.get(kind),
            optional=kind in ("HelmOp", "Bundle", _MAPPING, *_RULES),
            all_namespaces=kind == _MAPPING,
        )


def _objects(mirrors: Iterable[Mirror[Json] | None]) -> list[Json]:
    return [each for mirror in mirrors if mirror for each in mirror.snapshot().values()]


def _missing(configuration: Configuration, warning: Problem, prefixes: Iterable[str]) -> Configuration:
    holds = (hold for each in prefixes for hold in for_unseen_repos(each, warning.message, warning.remedy))
    return replace(
        configuration, warnings=(*configuration.warnings, warning), holds=(*configuration.holds, *holds)
    )
