"""Which clusters a site is previewed for: those that are given, and those that the other targets imply."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fleetns._bundle.clusters import DISPLAY_NAME, TargetCluster, every_cluster
from fleetns._bundle.fleetfile import FleetFile
from fleetns._bundle.implied import (
    MOST_CLUSTERS,
    Choice,
    Implication,
    ImpliedCluster,
    Targets,
    TooManyClustersError,
    choices_in,
    in_groups,
    targets_of,
)
from fleetns._bundle.mismatches import unmatched_targets
from fleetns._bundle.resolution import named_namespace
from fleetns._config.configuration import Configuration, Identity, identity
from fleetns._config.flags import Flags
from fleetns._config.fleet import GitRepo
from fleetns._config.syntax import listed
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._preview.revision import Repo, Revision
from fleetns._sources.specs import target_of

_GIVE_CLUSTERS = "Give the Clusters with --config."


class Subject(NamedTuple):
    """One cluster, as each revision has it."""

    title: str
    old: TargetCluster | None
    """None if it is new."""
    new: TargetCluster
    traits: tuple[str, ...] = ()
    """As in `ImpliedCluster`. The title is then that of the target."""


@dataclass(slots=True)
class Coverage:
    subjects: list[Subject] = field(default_factory=list)
    unchecked: list[Problem] = field(default_factory=list)


def coverage_of(flags: Flags, old: Revision, new: Revision) -> Coverage:
    was, now = ({_full_name(c): c for c in _given(flags, each.configuration)} for each in (old, new))
    is_described = not now and bool(flags.cluster_name or flags.cluster_labels or flags.cluster_groups)
    if is_described:
        was, now = ({"": target_of(flags, replace(each.configuration, clusters=()))} for each in (old, new))
    titles = _titles(now)
    found = Coverage([Subject(titles[name], was.get(name), each) for name, each in now.items()])
    if gone := [title for name, title in _titles(was).items() if name not in now]:
        message = f"Clusters that have left the configuration are not previewed: {listed(gone)}"
        found.unchecked.append(Problem(message=message, reason=Reason.NOT_CHECKED))
    # Against all Clusters of both revisions: targets that a Cluster has stopped matching imply nothing.
    unmatched = _unmatched([old, new], [*was.values(), *now.values()])
    for revision, clusters in ((old, was), (new, now)):
        revision.warnings += _mismatches(revision, list(clusters.values()))
    if flags.cluster_name and not is_described:
        picked = target_of(flags, new.configuration)
        found.subjects = [each for each in found.subjects if each.new == picked]
    if not (flags.cluster_name or is_described):
        _imply(unmatched, old, new, found)
    elif unmatched and is_described and not (flags.cluster_labels or flags.cluster_groups):
        found = _among_implied(flags.cluster_name or "", unmatched, old, new, found)
    elif unmatched:
        found.unchecked.append(_other_clusters(unmatched))
    if not found.subjects:  # Pins need no repo.
        anywhere = TargetCluster(is_implied=True)
        found.subjects.append(Subject("", anywhere, anywhere))
    return found


class _Unmatched(NamedTuple):
    workspace: str
    name: str
    targets: Targets


def _other_clusters(unmatched: Sequence[_Unmatched]) -> Problem:
    names = listed(sorted(each.name for each in unmatched))
    return Problem(
        message=f"the other clusters of these repos are not previewed: {names}",
        remedy="Leave out the --cluster flags, to preview the clusters that their targets imply.",
        reason=Reason.NO_MATCH,
    )


def _among_implied(
    name: str, unmatched: Sequence[_Unmatched], old: Revision, new: Revision, described: Coverage
) -> Coverage:
    """A bare name meets no selector, so it is first taken for the name of an implied cluster."""
    _imply(unmatched, old, new, implied := Coverage())
    if picked := [each for each in implied.subjects if each.title == name]:
        return Coverage(picked, described.unchecked)
    (subject,) = described.subjects
    if any(
        r.may_reach(subject.new) for each in (old, new) for r in each.repos(subject.new.namespace).values()
    ):
        return Coverage(described.subjects, [*described.unchecked, _other_clusters(unmatched)])
    remedy = f"Add --cluster-label, or give one of {listed(each.title for each in implied.subjects)}."
    message = f"no target matches a cluster that has only the name {name}"
    raise FleetnsError(Problem(message=message, remedy=remedy, reason=Reason.UNKNOWN_CLUSTER))


def _given(flags: Flags, configuration: Configuration) -> Iterator[TargetCluster]:
    for cluster in every_cluster(configuration):
        is_described = flags.cluster_labels or flags.cluster_groups
        named = replace(flags, cluster_name=_full_name(cluster))
        yield target_of(named, configuration) if is_described else cluster


def _full_name(cluster: TargetCluster) -> str:
    return f"{cluster.namespace}/{cluster.name}".removeprefix("/")


def _titles(clusters: dict[str, TargetCluster]) -> dict[str, str]:
    """Each is one that --cluster-name takes."""
    uses = Counter(name for each in clusters.values() for name in {each.name, each.title})
    one_workspace = len({each.namespace for each in clusters.values()}) == 1
    return {
        full_name: each.title
        if DISPLAY_NAME in each.labels and uses[each.title] == 1
        else (each.name if one_workspace else full_name)
        for full_name, each in clusters.items()
    }


def _mismatches(revision: Revision, clusters: Sequence[TargetCluster]) -> Iterator[Problem]:
    for workspace in dict.fromkeys(each.namespace for each in clusters):
        for name, repo in revision.repos(workspace).items():
            resource = repo.member.resource
            own = [each for each in clusters if resource.governs(each.namespace)]
            if isinstance(resource, GitRepo) and own and not any(map(repo.may_reach, own)):
                yield from unmatched_targets(name, resource, own)


def _unmatched(revisions: Sequence[Revision], given: Sequence[TargetCluster]) -> list[_Unmatched]:
    found: list[_Unmatched] = []
    for revision in revisions:
        matched: set[tuple[Identity, int]] = {
            (identity(repo.member.resource), index)
            for cluster in given
            for repo in revision.repos(cluster.namespace).values()
            for index, targets in enumerate(repo.targets)
            if cluster.is_among(targets)
        }
        declaring = (*revision.configuration.repos, *revision.configuration.bundles)
        for workspace in sorted({each.metadata.namespace for each in declaring} - {""}) or [""]:
            for name, repo in revision.repos(workspace).items():
                for index, targets in enumerate(repo.targets if repo.member.mappings is None else ()):
                    each = _Unmatched(workspace, name, targets)
                    if (identity(repo.member.resource), index) not in matched and each not in found:
                        found.append(each)
    return found


def _imply(unmatched: Sequence[_Unmatched], old: Revision, new: Revision, found: Coverage) -> None:
    subjects: dict[tuple[str, str, tuple[str, ...]], Subject] = {}
    for workspace, name, targets in unmatched:
        repos = [each.repos(workspace)[name] for each in (old, new) if name in each.repos(workspace)]
        implication = Implication(workspace, [*old.configuration.groups, *new.configuration.groups])
        clusters = list(_implied_by(targets, repos, implication, name, found))
        for title, traits, cluster in clusters:
            was, now = (in_groups(cluster, each.configuration.groups) for each in (old, new))
            subjects.setdefault((workspace, title, traits), Subject(title, was, now, traits))
        if not clusters:
            message = "it is not previewed for targets from which no cluster can be made out"
            problem = Problem(message=message, remedy=_GIVE_CLUSTERS, reason=Reason.NO_MATCH, repo=name)
            found.unchecked.append(problem)
    found.subjects += (subjects[key] for key in sorted(subjects))


def _implied_by(
    targets: Targets, repos: Sequence[Repo], implication: Implication, name: str, found: Coverage
) -> Iterator[ImpliedCluster]:
    """`repos` holds both revisions of the repo."""
    # Files that share a namespace are tried together, and so are the two revisions of one.
    by_namespace = defaultdict[str, list[tuple[FleetFile, Targets]]](list, {"": []})
    for repo in repos:
        for file in repo.files:
            named = named_namespace([file.options])
            by_namespace[named.text if named else "default"] += (
                (file, each) for each in targets_of(file, repo.targets[0] if repo.spec else ())
            )
    tried: list[list[Choice]] = []
    for namespace, files in by_namespace.items():
        choices = [Choice(each) for _, each in files if each != targets]
        choices += (each for file, _ in files for each in choices_in(file))
        if choices not in tried and (not files or any(each == targets for _, each in files)):
            tried.append(choices)
            try:
                yield from implication.clusters(targets, choices)
            except TooManyClustersError:
                what = f"its customizations of {namespace}" if files else "its targets"
                message = f"{what} imply more than {MOST_CLUSTERS} clusters, which are not previewed"
                problem = Problem(message=message, remedy=_GIVE_CLUSTERS, reason=Reason.TOO_LARGE, repo=name)
                found.unchecked.append(problem)
