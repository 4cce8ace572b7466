"""The cluster that bundles are resolved for, and which targets mean it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fleetns._config.configuration import Configuration
from fleetns._config.fleet import Cluster, Criteria
from fleetns._config.syntax import closest, quoted
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

DISPLAY_NAME = "management.cattle.io/cluster-display-name"


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetCluster:
    """A cluster, as targeting and look-ups see it. What is not known is empty."""

    name: str = ""
    namespace: str = ""
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    annotations: Mapping[str, str] = field(default_factory=dict, hash=False)
    values: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    groups: Mapping[str, Mapping[str, str]] = field(default_factory=dict, hash=False)
    """The labels of each group that it is in, by name."""
    invalid_groups: Mapping[str, Mapping[str, str]] = field(default_factory=dict, hash=False)
    """The same for those that cannot be read, and that it may or may not be in."""
    paused: bool = False
    groups_known: bool = False
    """False when no Cluster or group was given at all."""
    is_implied: bool = False
    """Whether it stands for any cluster with these labels and groups, so that more is unknown, not absent."""

    @property
    def title(self) -> str:
        """Rancher's own names are like c-94c62."""
        return self.labels.get(DISPLAY_NAME) or self.name

    def is_among(self, targets: Sequence[Criteria]) -> bool:
        """No targets means the group `default`."""
        if not targets:
            return "default" in self.groups or not self.groups_known
        return any(map(self.meets, targets))

    def meets(self, criteria: Criteria) -> bool:
        """All the given criteria must hold, those on groups for one and the same. None match nothing."""
        matches = []
        if criteria.cluster_name:
            matches.append(self.is_named(criteria.cluster_name))
        if criteria.cluster_selector:
            matches.append(criteria.cluster_selector.selector.matches(self.labels))
        if criteria.cluster_group or criteria.cluster_group_selector:
            matches.append(self.is_in_group(criteria))
        return bool(matches) and all(matches)

    def in_each_group(self) -> list["TargetCluster"]:
        """As Fleet tries it: in one group at a time."""
        return [replace(self, groups={name: labels}) for name, labels in self.groups.items()] or [self]

    def is_named(self, name: str) -> bool:
        return name in (self.name, self.labels.get(DISPLAY_NAME))

    def is_in_group(self, criteria: Criteria) -> bool:
        # Fleet tries a cluster that is in no group as if it were in a nameless one.
        groups = self.groups or {"": {}}
        return any(_is_group(criteria, name, labels) for name, labels in groups.items())


def _is_group(criteria: Criteria, name: str, labels: Mapping[str, str]) -> bool:
    selector = criteria.cluster_group_selector
    return criteria.cluster_group in ("", name) and (selector is None or selector.selector.matches(labels))


def this_cluster(
    configuration: Configuration, *, name: str | None, labels: Mapping[str, str], groups: Sequence[str]
) -> TargetCluster:
    """The named or only Cluster, with `labels` and `groups` added. Without Clusters, just those."""
    if configuration.clusters:
        cluster = _pick(configuration.clusters, name)
    else:
        cluster = Cluster.model_validate({"metadata": {"name": name or ""}})
    return _target(configuration, cluster, labels, groups)


def every_cluster(configuration: Configuration) -> list[TargetCluster]:
    """One for each Cluster, so none if the configuration has none."""
    clusters = sorted(configuration.clusters, key=_full_name)
    return [_target(configuration, cluster, {}, ()) for cluster in clusters]


def _target(
    configuration: Configuration, cluster: Cluster, more_labels: Mapping[str, str], more_groups: Sequence[str]
) -> TargetCluster:
    if problems := configuration.problems_of(cluster):
        raise FleetnsError(*problems)
    metadata = cluster.metadata
    labels = {**metadata.labels, **more_labels}
    groups: dict[str, Mapping[str, str]] = {name: {} for name in more_groups}
    invalid_groups = {}
    for group in (each for each in configuration.groups if each.governs(metadata.namespace)):
        selects = group.spec.selector is not None and group.spec.selector.selector.matches(labels)
        if selects or group.metadata.name in more_groups:
            groups[group.metadata.name] = group.metadata.labels
        elif configuration.problems_of(group):
            invalid_groups[group.metadata.name] = group.metadata.labels
    return TargetCluster(
        name=metadata.name,
        namespace=metadata.namespace,
        labels=labels,
        annotations=metadata.annotations,
        values=cluster.spec.template_values,
        groups=groups,
        invalid_groups=invalid_groups,
        paused=cluster.spec.paused,
        groups_known=bool(configuration.clusters or configuration.groups or more_groups),
    )


def _pick(clusters: Sequence[Cluster], name: str | None) -> Cluster:
    found = list(clusters)
    if name:
        found = [each for each in clusters if name in (each.metadata.name, _full_name(each))]
        found = found or [each for each in clusters if each.metadata.labels.get(DISPLAY_NAME) == name]
    if len(found) == 1:
        return found[0]
    names = sorted(map(_full_name, found or clusters))
    choices = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
    remedy = f"Say which one this is with --cluster-name: {choices}."
    if not name:
        message = f"the configuration has {len(found)} Clusters"
    elif found:
        message = f"{len(found)} Clusters are named {quoted(name)}"
    else:
        message = f"no Cluster in the configuration is named {quoted(name)}"
        if meant := closest(name, (each.metadata.name for each in clusters), cutoff=0.7):
            remedy = f"Did you mean {meant}?"
    raise FleetnsError(Problem(message=message, remedy=remedy, reason=Reason.UNKNOWN_CLUSTER))


def _full_name(cluster: Cluster) -> str:
    return f"{cluster.metadata.namespace}/{cluster.metadata.name}".removeprefix("/")
