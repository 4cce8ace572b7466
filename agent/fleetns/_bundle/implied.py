"""The clusters that targets and customizations imply, for a preview that is given no Cluster for them.

Each criterion becomes requirements on labels, with a made-up label for each group. Trying every value that
they mention, one label at a time, finds a cluster for each way in which a fleet file can come out.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

from fleetns._bundle.clusters import DISPLAY_NAME, TargetCluster
from fleetns._bundle.fleetfile import Customization, FleetFile
from fleetns._bundle.resolution import has_keys
from fleetns._config.fleet import ClusterGroup, Criteria
from fleetns._model.selector import Requirement

MOST_CLUSTERS = 256
"""For one target and the fleet files of one namespace."""

Targets = tuple[Criteria, ...]
Term = tuple[Requirement, ...]
"""Requirements that must all hold."""
Labels = Mapping[str, str]

# No label's key has a space.
_GROUP, _NAME = "group ", "cluster name"
_RANCHER_ID = re.compile(r"c-(m-[a-z0-9]{8}|[a-z0-9]{5})")
_RANCHER_ID_LABEL = "management.cattle.io/cluster-name"


class Choice(NamedTuple):
    """Criteria of which the first that matches counts, or all that match."""

    criteria: Sequence[Criteria]
    takes_all: bool = False


class ImpliedCluster(NamedTuple):
    target: str
    """What it is implied by, in words. Empty for a target that means every cluster."""
    traits: tuple[str, ...]
    """What it has besides, in words. None for the least that the target asks."""
    cluster: TargetCluster


class TooManyClustersError(Exception):
    pass


def targets_of(file: FleetFile, given: Targets) -> list[Targets]:
    """Each list of which one entry is enough to reach a cluster. An empty one means the group `default`."""
    own = tuple(each.criteria for each in file.customizations)
    if file.override_targets == ():
        return [own]
    targets = given if file.override_targets is None else file.override_targets
    return [targets, own[-len(file.restrictions) :]] if file.restrictions and own else [targets]


def choices_in(file: FleetFile) -> list[Choice]:
    """Without the customizations that bear on no namespace, such as those with only Helm values."""
    entries = list(file.customizations)
    if file.override_targets != () and not file.restrictions:
        while entries and not _matters(entries[-1]):
            entries.pop()
        entries = list(filter(_matters, entries)) if file.all_matches else entries
    choices = [Choice([each.criteria for each in entries], file.all_matches or bool(file.restrictions))]
    return [each for each in (*choices, Choice(file.restrictions)) if each.criteria]


def in_groups(cluster: TargetCluster, groups: Iterable[ClusterGroup]) -> TargetCluster:
    """With those of one revision's ClusterGroups that select it."""
    own = (each for each in groups if each.governs(cluster.namespace))
    found = {
        each.metadata.name: each.metadata.labels
        for each in own
        if each.spec.selector and each.spec.selector.selector.matches(cluster.labels)
    }
    return replace(cluster, groups={**cluster.groups, **found})


def _matters(entry: Customization) -> bool:
    options = entry.options
    places = options.namespace or options.default_namespace or options.service_account or options.overlays
    return bool(places or has_keys([options]) or options.keep_resources or entry.do_not_deploy)


class Implication:
    """For one workspace. `groups` may hold two revisions of one, so its clusters still need `in_groups`."""

    def __init__(self, workspace: str, groups: Sequence[ClusterGroup]) -> None:
        self._workspace = workspace
        self._groups = [each for each in groups if each.governs(workspace)]
        self._made_up: dict[str, Labels] = {}
        """The labels of groups that only a clusterGroupSelector speaks of."""

    def clusters(self, targets: Targets, choices: Sequence[Choice] = ()) -> Iterator[ImpliedCluster]:
        """For each target: the least that meets it, then one for each other outcome of the choices."""
        lists = [(self._terms(each.criteria), each.takes_all) for each in choices]
        for target in self._terms(targets):
            for least in _examples(target, [])[:1]:
                title = ", ".join(dict.fromkeys(map(_worded, target)))
                yield ImpliedCluster(title, (), self._cluster(least))
                for labels in _examples(target, lists) if lists else ():
                    if more := sorted(labels.items() - least.items()):
                        traits = tuple(_trait(key, value) for key, value in more)
                        yield ImpliedCluster(title, traits, self._cluster(labels))

    def _terms(self, criteria: Sequence[Criteria]) -> list[Term]:
        """With one for each value of an `In`, so that each has a cluster to its name."""
        criteria = criteria or [Criteria.model_validate({"clusterGroup": "default"})]
        terms = (
            term
            for each in criteria
            for whole in self._alternatives(each)
            for term in product(*map(_by_value, whole))
        )
        return _bounded(terms)

    def _alternatives(self, criteria: Criteria) -> list[Term]:
        own = criteria.cluster_selector.selector.requirements if criteria.cluster_selector else ()
        if name := criteria.cluster_name:
            own = (Requirement(_NAME if _RANCHER_ID.fullmatch(name) else DISPLAY_NAME, "In", (name,)), *own)
        if criteria.cluster_group or criteria.cluster_group_selector:
            return [(*own, *membership) for membership in self._memberships(criteria)]
        return [own] if name or criteria.cluster_selector else []

    def _memberships(self, criteria: Criteria) -> list[Term]:
        name, given = criteria.cluster_group, criteria.cluster_group_selector
        wanted = given.selector.requirements if given else ()
        if not name and all(each.holds({}) for each in wanted):
            return [()]  # Fleet tries a cluster that is in no group as if it were in a nameless one.
        known = [
            each.spec.selector.selector.requirements
            for each in self._groups
            if each.spec.selector
            and name in ("", each.metadata.name)
            and all(requirement.holds(each.metadata.labels) for requirement in wanted)
        ]
        if known or any(each.metadata.name == name for each in self._groups):
            return known
        name = name or f"with {', '.join(map(_worded, wanted))}"
        for labels in _examples(wanted, [])[:1]:
            self._made_up[name] = {**self._made_up.get(name, {}), **labels}
        return [(Requirement(_GROUP + name, "Exists"),)]

    def _cluster(self, found: Labels) -> TargetCluster:
        names = [key.removeprefix(_GROUP) for key in found if key.startswith(_GROUP)]
        labels = {key: value for key, value in found.items() if " " not in key}
        return TargetCluster(
            name=found.get(_NAME, ""),
            namespace=self._workspace,
            labels=labels,
            groups={name: self._made_up.get(name, {}) for name in names},
            groups_known=True,
            is_implied=True,
        )


def _examples(target: Term, lists: Sequence[tuple[Sequence[Term], bool]]) -> list[Labels]:
    """The fewest labels that meet the target, for each way in which the lists can come out."""
    terms = _bounded(term for each, _ in lists for term in each)
    # A cluster that a `NotIn` leaves out is worth a name too.
    left_out = [
        (Requirement(key, "In", (value,)),)
        for term in terms
        for key, operator, values in term
        if operator == "NotIn"
        for value in values
    ]
    terms = _bounded([*terms, *left_out])
    by_key = defaultdict[str, list[tuple[int, Requirement]]](list)
    for index, term in enumerate([target, *terms], -1):
        for requirement in term:
            by_key[requirement.key].append((index, requirement))
    by_holding: dict[frozenset[int], Labels] = {frozenset(range(len(terms))): {}}
    for key, requirements in by_key.items():
        options, earlier, by_holding = _options(key, requirements), by_holding, {}
        for (holding, labels), (failing, more) in product(earlier.items(), options):
            known, candidate = by_holding.get(holding - failing), {**labels, **more}
            if (known is None or len(candidate) < len(known)) and _is_possible(candidate):
                by_holding[holding - failing] = candidate
        if len(by_holding) > 16 * MOST_CLUSTERS:
            raise TooManyClustersError
    by_outcome: dict[object, Labels] = {}
    for holding, labels in sorted(by_holding.items(), key=lambda each: len(each[1])):
        held = {terms[index] for index in holding}
        outcome = (
            tuple(islice(filter(held.__contains__, each), None if takes_all else 1))
            for each, takes_all in (*lists, (left_out, True))
        )
        by_outcome.setdefault(tuple(outcome), labels)
    if len(by_outcome) > MOST_CLUSTERS:
        raise TooManyClustersError
    return list(by_outcome.values())


def _options(key: str, requirements: Sequence[tuple[int, Requirement]]) -> list[tuple[set[int], Labels]]:
    """Each value of a label that the target, numbered -1, allows; and the terms that fail with it."""
    values = dict.fromkeys([*(value for _, each in requirements for value in each.values), _unknown(key)])
    tried: list[Labels] = [{}, *({key: value} for value in values)]
    options = (({index for index, each in requirements if not each.holds(x)}, x) for x in tried)
    return [(failing, labels) for failing, labels in options if -1 not in failing]


def _is_possible(labels: Labels) -> bool:
    """Rancher's management cluster is `local` by every name."""
    return labels.get(_RANCHER_ID_LABEL) != "local" or labels.get(DISPLAY_NAME, "local") == "local"


def _unknown(key: str) -> str:
    """A value that no selector mentions. It is a look-up, so that looking it up claims nothing."""
    return f'${{ index .ClusterLabels "{key}" }}'


def _by_value(requirement: Requirement) -> list[Requirement]:
    if requirement.operator != "In":
        return [requirement]
    return [requirement._replace(values=(value,)) for value in requirement.values]


def _bounded(terms: Iterable[Term]) -> list[Term]:
    found: dict[Term, None] = {}
    for count, term in enumerate(terms):
        found[term] = None
        if len(found) > 4 * MOST_CLUSTERS or count > 400 * MOST_CLUSTERS:
            raise TooManyClustersError
    return list(found)


def _worded(requirement: Requirement) -> str:
    key, operator, values = requirement
    if operator == "In" and len(values) == 1:
        return _trait(key, values[0])
    return _trait(key, _unknown(key)) if operator == "Exists" else str(requirement)


def _trait(key: str, value: str) -> str:
    if key.startswith(_GROUP):
        return key
    if value == _unknown(key):
        return f"{key}=*"
    return value if key in (_NAME, DISPLAY_NAME) else f"{key}={value}"
