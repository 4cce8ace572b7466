"""Which GitRepos, HelmOps and plain Bundles may have something for a Cluster, and their names as repos."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetns._bundle.mismatches import unmet_labels
from fleetns._config.configuration import Configuration
from fleetns._config.fleet import MADE_BY, Bundle, BundleObject, GitRepo, Resource, selector_faults
from fleetns._config.syntax import name_fault, shortened
from fleetns._model.holds import Hold, PruneKind, for_unseen_repos
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.repos import origin, repo_name
from fleetns._model.selector import Selector

_NAME_LABEL = "kubernetes.io/metadata.name"


class Member(NamedTuple):
    """Its targets have not been judged, since a fleet.yaml can override them."""

    resource: GitRepo | BundleObject
    mappings: tuple[Selector, ...] | None = None
    """From another namespace than the Cluster's: the bundleSelectors that can bring its bundles here."""
    errors: tuple[Problem, ...] = ()

    @property
    def origin(self) -> str:
        return origin(self.resource.kind, is_mapped=self.mappings is not None)


@dataclass(slots=True)
class Membership:
    members: dict[str, Member] = field(default_factory=dict)
    """By the repo's name."""
    warnings: list[Problem] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    misses: list[Problem] = field(default_factory=list)
    """Why mappings that have something to offer do not select the workspace."""


def membership_of(configuration: Configuration, workspace: str) -> Membership:
    """`workspace` is the Cluster's namespace. Where that is not known, every object counts as in it."""
    found = Membership()
    mappings = list(_mappings(configuration, workspace, found))
    namesakes = defaultdict[str, list[Member]](list)
    declaring: list[GitRepo | BundleObject] = [*configuration.repos, *configuration.bundles]
    for resource in declaring:
        namespace, is_own = resource.metadata.namespace, resource.governs(workspace)
        selectors = tuple(selector for mapping, selector in mappings if mapping.governs(namespace))
        if (is_own or selectors) and not _is_generated(resource, configuration, found):
            name = repo_name(resource.kind, resource.metadata.name, "" if is_own else namespace)
            member = Member(resource, None if is_own else selectors, configuration.problems_of(resource))
            namesakes[name].append(member)
    for name, (first, *others) in sorted(namesakes.items()):
        if others and others[0].resource.kind == first.resource.kind and first.mappings is None:
            message = f"{len(others) + 1} {first.resource.kind}s are named {first.resource.metadata.name}"
            remedy = "Rename one, or give the Cluster, whose namespace says which apply."
            message += ", so their bundles could not be told apart"
            raise FleetnsError(Problem(message=message, remedy=remedy, repo=name))
        errors = first.errors
        if others:
            message = f"{first.resource.title} and {others[0].resource.title} would both be the repo {name}"
            errors += (Problem(message=message, remedy="Rename one.", reason=Reason.NAME_COLLISION),)
        if fault := name_fault(name, "repo"):
            errors += (
                Problem(message=f"{shortened(first.resource.title)}: {fault.message}", remedy=fault.remedy),
            )
        found.members[name] = first._replace(errors=errors)
    return found


def mapped_namespaces(configuration: Configuration, workspace: str) -> list[str]:
    """Those whose bundles a mapping can bring to the workspace."""
    names = {mapping.metadata.namespace for mapping, _ in _mappings(configuration, workspace, Membership())}
    return sorted(names - {""})


def _mappings(
    configuration: Configuration, workspace: str, doubts: Membership
) -> Iterator[tuple[Resource, Selector]]:
    """Those that select the workspace, each with its bundleSelector."""
    for mapping in configuration.mappings if workspace else ():
        namespace, bundles, spaces = (
            mapping.metadata.namespace,
            mapping.bundle_selector,
            mapping.namespace_selector,
        )
        if namespace == workspace:
            continue
        if not (bundles and spaces) or any(selector_faults(mapping)):
            # Fleet skips it, so it declares no leftover. But it may be a slip in one that we have followed.
            doubts.warnings += configuration.problems_of(mapping)
            cause, remedy = f"{mapping.title} is invalid", "Correct it or delete it."
            doubts.holds += for_unseen_repos(repo_name("GitRepo", "", namespace), cause, remedy)[:1]
        elif (selects := _selects(spaces.selector, workspace, configuration)) is None:
            cause = f"{mapping.title} is not followed: the labels of the namespace {workspace} are unknown"
            remedy = (
                "Give that Namespace once in the configuration or, with --from-fleet, "
                "let fleetns list and watch it on the management cluster."
            )
            doubts.warnings.append(Problem(message=cause, remedy=remedy, reason=Reason.NO_MATCH))
            doubts.holds += for_unseen_repos(repo_name("GitRepo", "", namespace), cause, remedy)
        elif selects:
            yield mapping, bundles.selector
        elif any(each.governs(namespace) for each in (*configuration.repos, *configuration.bundles)):
            doubts.misses.append(miss := _miss(mapping, spaces.selector, workspace, configuration))
            homes = {each.metadata.namespace for each in configuration.clusters}
            # One that is for another Cluster is no slip.
            if all(_selects(spaces.selector, home, configuration) is False for home in homes):
                doubts.warnings.append(miss)


def _miss(mapping: Resource, selector: Selector, workspace: str, configuration: Configuration) -> Problem:
    given = [each.metadata.labels for each in configuration.namespaces if each.metadata.name == workspace]
    labels = (given[0] if given else {}) | {_NAME_LABEL: workspace}
    known = Selector(tuple(each for each in selector.requirements if given or each.key == _NAME_LABEL))
    why = next(unmet_labels("namespaceSelector", known, "that namespace", labels))
    remedy = "If it is meant for this cluster, correct the selector."
    message = f"{mapping.title} does not select {workspace}: {why}"
    return Problem(message=message, remedy=remedy, reason=Reason.NO_MATCH)


def _selects(selector: Selector, workspace: str, configuration: Configuration) -> bool | None:
    """None if that depends on labels that are not known."""
    name = {_NAME_LABEL: workspace}
    by_name = [each.holds(name) for each in selector.requirements if each.key == _NAME_LABEL]
    if not all(by_name) or len(by_name) == len(selector.requirements):
        return all(by_name)
    given = (each.metadata for each in configuration.namespaces if each.metadata.name == workspace)
    answers = {selector.matches(each.labels | name) for each in given}
    return answers.pop() if len(answers) == 1 else None


def _is_generated(resource: GitRepo | BundleObject, configuration: Configuration, doubts: Membership) -> bool:
    """A Bundle that Fleet has made is read at its source."""
    for kind, label in MADE_BY.items() if isinstance(resource, Bundle) else ():
        if (name := resource.metadata.labels.get(label)) is None:
            continue
        makers = (each for each in (*configuration.repos, *configuration.bundles) if each.kind == kind)
        if not any(
            each.metadata.name == name and each.governs(resource.metadata.namespace) for each in makers
        ):
            cause = f"{resource.title} is skipped, and its source, {kind} {shortened(name)}, is not given"
            remedy = f"Give that {kind}, or remove the label {label}."
            doubts.warnings.append(Problem(message=cause, remedy=remedy, reason=Reason.IGNORED))
            doubts.holds.append(Hold(cause=cause, remedy=remedy, kinds=PruneKind.LEFTOVER))
        return True
    return False
