"""Why criteria do not mean a cluster, in words. However long the criteria, the words are few."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fleetns._bundle.clusters import DISPLAY_NAME, TargetCluster
from fleetns._config.fleet import Criteria, GitRepo
from fleetns._config.syntax import listed, shortened
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.selector import Requirement, Selector

_MOST_TARGETS = 2
_ROOM = 200


def unmatched_targets(name: str, repo: GitRepo, clusters: Sequence[TargetCluster]) -> tuple[Problem, ...]:
    """One warning, if the repo's targets mean none of the clusters."""
    targets, first = repo.spec.targets, clusters[0]
    if any(cluster.is_among(targets) for cluster in clusters):
        return ()
    scope = f" any of the {len(clusters):,} Clusters; for {first.title}" if len(clusters) > 1 else ""
    warning = Problem(
        message=f"no target matches{scope}: {of_targets(first, targets)}",
        remedy=remedy(first, targets),
        reason=Reason.NO_MATCH,
        repo=name,
        field="spec.targets",
    )
    return (warning,)


def first_note(reading: Reading) -> tuple[Problem, ...]:
    """As a warning, for a repo that has keys but no bundle for this cluster."""
    notes = () if reading.bundles or reading.errors else reading.notes[:1]
    return tuple(replace(each, bundle=None, namespace=None) for each in notes)


def of_targets(cluster: TargetCluster, targets: Sequence[Criteria]) -> str:
    if not targets:
        return f"having none means the group default, and {_groups(cluster)}"
    more = [f"and {len(targets) - _MOST_TARGETS:,} more"] if len(targets) > _MOST_TARGETS else []
    return "; ".join([*(of_criteria(cluster, each) for each in targets[:_MOST_TARGETS]), *more])


def of_criteria(cluster: TargetCluster, criteria: Criteria) -> str:
    return shortened("; ".join(_unmet(cluster, criteria)), _ROOM) or "it has no criteria"


def unmet_labels(field: str, selector: Selector, subject: str, labels: Mapping[str, str]) -> Iterator[str]:
    for each in selector.requirements:
        if not each.holds(labels):
            actual = f"{each.key}={labels[each.key]}" if each.key in labels else f"no label {each.key}"
            yield f"{field} wants {_written(each)}, and {subject} has {actual}"


def remedy(cluster: TargetCluster, missed: Sequence[Criteria]) -> str:
    if missed and not any(getattr(each, field) for each in missed for field in Criteria.model_fields):
        return "Give it criteria, such as clusterName. `clusterSelector: {}` means every cluster."
    if cluster.name or cluster.labels or cluster.groups_known:
        return "If it is meant for this cluster, correct the criteria or the Cluster."
    return "Describe this cluster with --cluster-name, --cluster-label, --cluster-group or a Cluster."


def _unmet(cluster: TargetCluster, criteria: Criteria) -> Iterator[str]:
    labels, name = cluster.labels, criteria.cluster_name
    if name and not cluster.is_named(name):
        known_as = " or ".join(dict.fromkeys(filter(None, (cluster.name, labels.get(DISPLAY_NAME)))))
        actual = f"this cluster is {known_as}" if known_as else "this cluster's name is not known"
        yield f"clusterName wants {shortened(name)}, and {actual}"
    if criteria.cluster_selector:
        yield from unmet_labels("clusterSelector", criteria.cluster_selector.selector, "this cluster", labels)
    group, selector = criteria.cluster_group, criteria.cluster_group_selector
    if group and group not in cluster.groups:
        yield f"clusterGroup wants {shortened(group)}, and {_groups(cluster)}"
    elif selector and not cluster.is_in_group(criteria):
        wanted = f"{group or 'a group'} with {listed(map(_written, selector.selector.requirements))}"
        yield f"clusterGroupSelector wants {wanted}, and {_groups(cluster)}"


def _written(requirement: Requirement) -> str:
    key, operator, values = requirement
    return shortened(f"{key}={values[0]}" if operator == "In" and len(values) == 1 else str(requirement))


def _groups(cluster: TargetCluster) -> str:
    groups = listed(sorted(cluster.groups))
    return f"this cluster's groups are {groups}" if groups else "this cluster is in no known group"
