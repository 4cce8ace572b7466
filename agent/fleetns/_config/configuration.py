"""Everything that the operator has configured, from files and from Fleet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fleetns._config.fleet import (
    BundleNamespaceMapping,
    BundleObject,
    Cluster,
    ClusterGroup,
    GitRepo,
    GitRepoRestriction,
    Namespace,
    Policy,
    Resource,
    Secret,
)
from fleetns._config.kinds import RESOURCES, kind_of, parse_resource
from fleetns._config.schema import Document
from fleetns._model.holds import Hold
from fleetns._model.pins import Pin
from fleetns._model.problems import FleetnsError, Problem
from fleetns._podsecurity.policy import PodSecurity

Identity = tuple[str, str, str]
"""Kind, namespace and name."""


def identity(resource: Resource) -> Identity:
    return resource.kind, resource.metadata.namespace, resource.metadata.name


@dataclass(frozen=True, kw_only=True)
class Configuration:
    repos: tuple[GitRepo, ...] = ()
    bundles: tuple[BundleObject, ...] = ()
    """HelmOps and Bundles."""
    mappings: tuple[BundleNamespaceMapping, ...] = ()
    policies: tuple[Policy, ...] = ()
    restrictions: tuple[GitRepoRestriction, ...] = ()
    clusters: tuple[Cluster, ...] = ()
    groups: tuple[ClusterGroup, ...] = ()
    secrets: tuple[Secret, ...] = ()
    namespaces: tuple[Namespace, ...] = ()
    """They are not among `resources`: a directory may well hold some by chance, and one name twice."""
    has_settings: bool = False
    create_namespaces: bool = False
    pod_security: PodSecurity = field(default_factory=PodSecurity)
    pins: tuple[Pin, ...] = ()
    invalid: Mapping[Identity, tuple[Problem, ...]] = field(default_factory=dict)
    """Live objects that cannot be read. Each is there with its metadata alone, since it still exists."""
    holds: tuple[Hold, ...] = ()
    warnings: tuple[Problem, ...] = ()
    files: tuple[Path, ...] = ()
    """Every file that was read, admission files included."""
    digest: int = 0
    """Of their text, since a change of lines or of quotes alone leaves the objects equal."""

    @property
    def resources(self) -> tuple[Resource, ...]:
        declaring = (*self.repos, *self.bundles, *self.mappings)
        return (*declaring, *self.policies, *self.restrictions, *self.clusters, *self.groups, *self.secrets)

    def problems_of(self, *resources: Resource) -> tuple[Problem, ...]:
        return tuple(problem for each in resources for problem in self.invalid.get(identity(each), ()))

    def with_objects(self, objects: Iterable[Mapping[str, Any]]) -> "Configuration":
        """Adds live API objects. Each replaces one of the same kind, namespace and name."""
        resources = {identity(each): each for each in self.resources}
        namespaces, invalid, warnings = self.namespaces, dict(self.invalid), list(self.warnings)
        for live in objects:
            kind = kind_of(Document(live), warnings)
            if kind is None or kind == "Settings":
                continue
            namespace, name = live["metadata"].get("namespace") or "", live["metadata"]["name"]
            try:
                resource = parse_resource(kind, Document(live, f"{kind} {namespace}/{name}"), warnings)
            except FleetnsError as error:
                resource = RESOURCES[kind].model_validate({"metadata": live["metadata"], "spec": {}})
                invalid[kind, namespace, name] = error.problems
                if isinstance(resource, Cluster | ClusterGroup | Secret):  # No repo need depend on these.
                    warnings += error.problems
            if isinstance(resource, Namespace):
                namespaces = (*(each for each in namespaces if each.metadata.name != name), resource)
            else:
                resources[kind, namespace, name] = resource
        updated = replace(self, namespaces=namespaces, invalid=invalid, warnings=tuple(warnings))
        return updated.holding(list(resources.values()))

    def holding(self, resources: list[Resource]) -> "Configuration":
        """The same settings, with these objects and no others."""
        return replace(
            self,
            repos=tuple(each for each in resources if isinstance(each, GitRepo)),
            bundles=tuple(each for each in resources if isinstance(each, BundleObject)),
            mappings=tuple(each for each in resources if isinstance(each, BundleNamespaceMapping)),
            policies=tuple(each for each in resources if isinstance(each, Policy)),
            restrictions=tuple(each for each in resources if isinstance(each, GitRepoRestriction)),
            clusters=tuple(each for each in resources if isinstance(each, Cluster)),
            groups=tuple(each for each in resources if isinstance(each, ClusterGroup)),
            secrets=tuple(each for each in resources if isinstance(each, Secret)),
        )
