"""Which labels of which fleet files to raise, and why the others are skipped."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fleetns._audit.suggest.edits import with_label
from fleetns._audit.suggest.namespaces import Labels, Planned, ReachedCluster, TargetNamespace
from fleetns._audit.suggest.reach import Reach, Selection, Use, UsedFile
from fleetns._bundle.lookups import has_lookup
from fleetns._bundle.resolution import every_layer
from fleetns._config.syntax import Fault, listed
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._podsecurity.evaluator import blocking
from fleetns._podsecurity.levels import ENFORCE, LEVELS, WARN, strictness

_Planned = Mapping[ReachedCluster, Planned]

_PRIVILEGED, _BASELINE, _RESTRICTED = LEVELS
_NO_BUNDLES = Problem(
    message="SOURCE has no bundle for the clusters that were read",
    remedy="Check --path and --name. `fleetns render` shows the bundles of a cluster.",
    reason=Reason.NO_MATCH,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Suggestion:
    path: str
    """Within SOURCE."""
    old: bytes
    new: bytes
    labels: Labels
    namespaces: tuple[str, ...]


class Suggestions(NamedTuple):
    raised: tuple[Suggestion, ...]
    warnings: tuple[Problem, ...]
    """Among them, one for each file that is skipped."""


def suggest(clusters: Sequence[ReachedCluster], selection: Selection, keys: Sequence[str]) -> Suggestions:
    reach = Reach(clusters, selection)
    files = [_Candidate(used, keys) for used in reach.files()]
    if not files and any(each.live for each in clusters):
        return Suggestions((), (_NO_BUNDLES,))
    obstacles = {each: next(each.obstacles(reach), None) for each in files if not each.is_at_strictest()}
    # Bundles that share a namespace rise together, so each that drops out calls for a new plan.
    while True:
        plan = _Plan([each for each, obstacle in obstacles.items() if obstacle is None], keys)
        planned = plan.by_cluster()
        outcomes = {each: each.outcome(labels, planned) for each, labels in plan.labels.items() if labels}
        if not (refused := {each: found for each, found in outcomes.items() if isinstance(found, Problem)}):
            break
        obstacles |= refused
    skips = dict.fromkeys((*filter(None, obstacles.values()), *plan.skips.values()))
    raised = tuple(each for each in outcomes.values() if isinstance(each, Suggestion))
    return Suggestions(raised, (*sorted(skips, key=lambda each: each.file or ""), *_caveats(plan)))


class _Candidate:
    def __init__(self, used: UsedFile, keys: Sequence[str]) -> None:
        self.used, self._keys = used, keys
        self.namespaces: list[tuple[Use, TargetNamespace]] = [
            (use, TargetNamespace(use.cluster, listing, live))
            for use in used.uses
            if (listing := use.cluster.live) and (live := listing.namespaces.get(use.bundle.namespace))
        ]

    def is_at_strictest(self) -> bool:
        return all(use.bundle.labels.get(key) == _RESTRICTED for use in self.used.uses for key in self._keys)

    def obstacles(self, reach: Reach) -> Iterator[Problem]:
        if self.used.file is None:
            yield self.skip(Fault("the bundle has no fleet.yaml", "Add one that names its namespace."))
        yield from map(self.skip, reach.excesses(self.used))
        for use in self.used.uses:
            if use.bundle.paused:
                yield self.skip(Fault("the bundle is paused, so git may be ahead of what runs"), use)
            # A cluster that is not known need not be one of the bundle's.
            is_missing = use.cluster.live and use.bundle.namespace not in use.cluster.live.namespaces
            if is_missing and (use.cluster.target or not self.namespaces):
                yield self.skip(Fault("the namespace does not exist", "Deploy the bundle first."), use)
        yield from (self.skip(fault, use) for use, each in self.namespaces if (fault := each.obstacle()))
        values = (layer.labels.get(key) for layer in every_layer(self.used.parsed) for key in self._keys)
        for value in (each for each in values if each and has_lookup(each.text)):
            skip = self.skip(Fault("the level is a look-up", "Raise it on the Clusters."))
            yield replace(skip, line=value.line)

    def passes(self, key: str, level: str) -> bool:
        return all(_is_at_least(key, each.weakest(key).strictest, level) for _, each in self.namespaces)

    def gains(self, key: str, level: str) -> bool:
        now = (use.bundle.labels.get(key) or each.level_in_force(key) for use, each in self.namespaces)
        return not all(_is_at_least(key, each, level) for each in now)

    def below(self, key: str, level: str) -> list[Use]:
        """Those that the edit is for: a customization may already be stricter."""
        return [use for use in self.used.uses if _is_below(use, key, level)]

    def objection(self, key: str, level: str, planned: _Planned) -> Problem | None:
        for use, each in self.namespaces:
            if _is_below(use, key, level) and (fault := each.objection(key, level, planned[use.cluster])):
                return self.skip(fault, use)
        return None

    def blocker(self, key: str) -> Problem:
        use, workload = next(
            (use, weakest)
            for use, each in self.namespaces
            if (weakest := each.weakest(key)).strictest == _PRIVILEGED
        )
        first = blocking(workload.violations, _BASELINE)[:1]
        why = "".join(f"{each.file}: {each}" if each.file else str(each) for each in first)
        return self.skip(Fault(f"{workload} does not pass {_BASELINE}", why), use)

    def outcome(self, labels: Labels, planned: _Planned) -> Suggestion | Problem:
        for use, each in self.namespaces:
            if use.contents.fleet_deploys and (fault := each.loss(use.bundle, planned[use.cluster])):
                return self.skip(fault, use)
        assert self.used.file
        old = new = self.used.file.content
        for key, level in labels.items():
            for section in dict.fromkeys(self.used.section_of(use, key) for use in self.below(key, level)):
                try:
                    new = with_label(new, section, key, level)
                except FleetnsError as error:
                    (problem,) = error.problems
                    return replace(self.skip(Fault(problem.message, problem.remedy)), line=problem.line)
        namespaces = tuple(sorted({use.bundle.namespace for use, _ in self.namespaces}))
        return Suggestion(path=self.used.path, old=old, new=new, labels=labels, namespaces=namespaces)

    def skip(self, fault: Fault, use: Use | None = None) -> Problem:
        is_one_of_many = use and any(each.cluster is not use.cluster for each in self.used.uses)
        where = f"on {use.cluster.name}, " if use and is_one_of_many else ""
        bundle = (use or self.used.uses[0]).bundle
        return Problem(
            message=f"not raised: {where}{fault.message}",
            remedy=fault.remedy,
            reason=Reason.NOT_SUGGESTED,
            repo=bundle.repo,
            bundle=bundle.name,
            namespace=bundle.namespace,
            file=self.used.path,
        )


class _Plan:
    """The strictest level goes first, and a file that cannot have it may still get the next."""

    def __init__(self, candidates: Sequence[_Candidate], keys: Sequence[str]) -> None:
        self.labels: dict[_Candidate, dict[str, str]] = {each: {} for each in candidates}
        self.skips: dict[tuple[_Candidate, str], Problem] = {}
        for key in keys:
            for level in (_RESTRICTED, _BASELINE):
                left = (each for each in candidates if key not in self.labels[each])
                self._raise(
                    [each for each in left if each.gains(key, level) and each.passes(key, level)], key, level
                )
            blocked = (
                each for each in candidates if each.gains(key, _BASELINE) and not each.passes(key, _BASELINE)
            )
            self.skips |= {(each, key): each.blocker(key) for each in blocked}

    def by_cluster(self) -> _Planned:
        planned = defaultdict[ReachedCluster, dict[tuple[str, str], dict[str, str]]](dict)
        for candidate, labels in self.labels.items():
            for key, level in labels.items():
                for cluster, _, bundle in candidate.below(key, level):
                    planned[cluster].setdefault((bundle.repo, bundle.name), {})[key] = level
        return planned

    def _raise(self, rising: list[_Candidate], key: str, level: str) -> None:
        for each in rising:
            self.labels[each][key] = level
        while True:
            planned = self.by_cluster()
            objections = {each: found for each in rising if (found := each.objection(key, level, planned))}
            if not objections:
                return
            for each, objection in objections.items():
                del self.labels[each][key]
                self.skips.setdefault((each, key), objection)
            rising = [each for each in rising if each not in objections]


def _is_below(use: Use, key: str, level: str) -> bool:
    return not _is_at_least(key, use.bundle.labels.get(key, _PRIVILEGED), level)


def _is_at_least(key: str, value: str, level: str) -> bool:
    return strictness(key, value) >= strictness(key, level)


def _caveats(plan: _Plan) -> Iterator[Problem]:
    """What could not be known of the namespaces that are raised."""
    raised = [
        (use.bundle.namespace, namespace, key, level)
        for candidate, labels in plan.labels.items()
        for key, level in labels.items()
        for use, namespace in candidate.namespaces
    ]
    if names := listed(
        n for n, each, key, level in raised if level == _BASELINE and each.is_left_to_default(key)
    ):
        yield Problem(
            message=f"the cluster's defaults are not given: if its default is {_RESTRICTED}, then "
            f"{_BASELINE} weakens {names}",
            remedy="To have that checked, name the API server's admissionConfiguration in the Settings.",
            reason=Reason.NOT_CHECKED,
        )
    if names := listed(name for name, each, key, _ in raised if key == ENFORCE and each.is_partly_rendered()):
        yield Problem(
            message="charts, kustomizations and custom resources are judged only by what is on the cluster "
            f"now, in {names}",
            remedy="To check their hooks and what is not deployed yet, render them for `fleetns audit -f`.",
            reason=Reason.NOT_CHECKED,
        )
    enforced = [
        (use.bundle, labels[ENFORCE])
        for each, labels in plan.labels.items()
        if ENFORCE in labels
        for use in each.used.uses
    ]
    remedy = "Check that no pods come and go there. To leave a bundle out, give --path for the others."
    untried = (b for b, level in enforced if not _is_at_least(WARN, b.labels.get(WARN, level), level))
    if names := listed(each.namespace for each in untried):
        message = f"enforce would be stricter than warn has been in {names}"
        yield Problem(message=message, remedy=remedy, reason=Reason.NOT_CHECKED)
    if names := listed(each.namespace for each, _ in enforced if each.labels.get(ENFORCE) == _PRIVILEGED):
        message = f"the patch raises {names}, which somebody has declared {_PRIVILEGED}"
        yield Problem(message=message, remedy=remedy, reason=Reason.NOT_CHECKED)
