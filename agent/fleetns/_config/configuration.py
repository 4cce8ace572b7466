"""Everything that the operator has configured, from files and from Fleet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fleetns._config.fleet import Cluster, ClusterGroup, GitRepo, GitRepoRestriction, Policy, Resource, Secret
from fleetns._config.kinds import kind_of, parse_resource
from fleetns._config.schema import Document
from fleetns._model.holds import Hold
from fleetns._model.pins import Pin
from fleetns._model.problems import FleetnsError, Problem
from fleetns._podsecurity.policy import PodSecurity

Identity = tuple[str, str, str]
"""Kind, namespace and name."""


def identity(resource: Resource) -> Identity:
    return type(resource).__name__, resource.metadata.namespace, resource.metadata.name


@dataclass(frozen=True, kw_only=True)
class Configuration:
    repos: tuple[GitRepo, ...] = ()
    policies: tuple[Policy, ...] = ()
    restrictions: tuple[GitRepoRestriction, ...] = ()
    clusters: tuple[Cluster, ...] = ()
    groups: tuple[ClusterGroup, ...] = ()
    secrets: tuple[Secret, ...] = ()
    has_settings: bool = False
    create_namespaces: bool = False
    pod_security: PodSecurity = field(default_factory=PodSecurity)
    pins: tuple[Pin, ...] = ()
    unreadable_repos: Mapping[str, tuple[Problem, ...]] = field(default_factory=dict)
    """Live GitRepos that are invalid, by name. They still exist, so their keys must stay."""
    holds: tuple[Hold, ...] = ()
    warnings: tuple[Problem, ...] = ()
    files: tuple[Path, ...] = ()
    """Every file that was read, admission files included."""

    @property
    def resources(self) -> tuple[Resource, ...]:
        return (*self.repos, *self.policies, *self.restrictions, *self.clusters, *self.groups, *self.secrets)

    def with_objects(self, objects: Iterable[Mapping[str, Any]]) -> "Configuration":
        """Adds live API objects. Each replaces one of the same kind, namespace and name."""
        resources: dict[Identity, Resource] = {identity(each): each for each in self.resources}
        unreadable = dict(self.unreadable_repos)
        warnings = list(self.warnings)
        errors: list[Problem] = []
        for live in objects:
            kind = kind_of(Document(live), warnings)
            if kind is None or kind == "Settings":
                continue
            metadata = live.get("metadata") or {}
            namespace, name = metadata.get("namespace") or "", metadata.get("name") or ""
            try:
                resources[kind, namespace, name] = parse_resource(kind, Document(live), warnings)
            except FleetnsError as error:
                origin = f"{kind} {namespace}/{name}"
                if kind == "GitRepo" and name:
                    resources.pop((kind, namespace, name), None)
                    unreadable[name] = tuple(replace(each, file=origin, repo=name) for each in error.problems)
                else:
                    errors += (replace(each, file=origin) for each in error.problems)
        if errors:
            raise FleetnsError(*errors)
        updated = replace(self, unreadable_repos=unreadable, warnings=tuple(warnings))
        return updated.holding(list(resources.values()))

    def holding(self, resources: list[Resource]) -> "Configuration":
        """The same settings, with these objects and no others."""
        return replace(
            self,
            repos=tuple(each for each in resources if isinstance(each, GitRepo)),
            policies=tuple(each for each in resources if isinstance(each, Policy)),
            restrictions=tuple(each for each in resources if isinstance(each, GitRepoRestriction)),
            clusters=tuple(each for each in resources if isinstance(each, Cluster)),
            groups=tuple(each for each in resources if isinstance(each, ClusterGroup)),
            secrets=tuple(each for each in resources if isinstance(each, Secret)),
        )
