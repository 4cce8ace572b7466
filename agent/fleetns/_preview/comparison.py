"""Compares the two revisions on each cluster of each site, and makes one result of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from fleetns._bundle.lookups import has_lookup
from fleetns._bundle.reader import SharedWork
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.syntax import listed
from fleetns._kube.connections import Connections
from fleetns._model.keys import Field
from fleetns._model.pins import Pin
from fleetns._model.problems import FleetnsError, Problem, in_full, usage
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, ClusterChanges, Comparison, Effect
from fleetns._plan.forecast import forecast
from fleetns._podsecurity.levels import LABELS
from fleetns._preview import blindspots
from fleetns._preview.clusters import Subject, coverage_of
from fleetns._preview.configuration import SiteConfiguration, read_configurations
from fleetns._preview.names import Outcome, named
from fleetns._preview.problems import distinct, for_all_bundles, introduced
from fleetns._preview.revision import Request, Revision
from fleetns._preview.trees import Trees
from fleetns._preview.workloads import WorkloadCheck, differs
from fleetns._sources.namesakes import Namesakes
from fleetns._sources.secrets import Secrets

_GAPS = (Reason.BASE_BROKEN, Reason.UNCHECKED_WEAKENING)


@dataclass(slots=True)
class _Findings:
    outcomes: list[Outcome] = field(default_factory=list)
    old_warnings: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    errors: defaultdict[Problem, list[Outcome]] = field(default_factory=lambda: defaultdict(list))
    """Each with its clusters, since a look-up or a level can fail on one and not on the next."""
    unchecked: list[Problem] = field(default_factory=list)
    workloads: WorkloadCheck = field(default_factory=WorkloadCheck)
    paths: set[str] = field(default_factory=set)
    """Of the bundles that were read."""


def compare_revisions(flags: Flags, connections: Connections, base: str, *, is_default: bool) -> Comparison:
    """`is_default` is whether SOURCE was left out, so that it is a repo only for want of any other."""
    with ExitStack() as cleanup:
        trees = Trees(flags, base, cleanup)
        configured = read_configurations(flags, connections, trees.checkout())
        every = [each.whole for site in configured.sites for each in (site.old, site.new)]
        is_bare = bool(flags.source) and not any(
            each.repos or (is_default and each.bundles) for each in every
        )
        request = Request(flags, is_bare, connections.reserved_accounts, SharedWork())
        found = _Findings(warnings=configured.warnings, unchecked=configured.unchecked)
        sites = [_Site(request, each, trees, connections, found) for each in configured.sites]
        work = _subjects_of(sites)
        _check_name(flags.name, sites)
        if flags.paths or not is_bare:
            _check_source(flags, work)
        for done, (site, subject) in enumerate(work):
            flags.report("Comparing clusters", done, len(work))
            site.compare(subject, is_alone=len(work) == 1)
        for site in sites:
            found.warnings += site.new.warnings
            found.old_warnings += site.old.warnings if configured.has_history else ()
    found.unchecked += blindspots.in_paths(flags.paths, found.paths)
    return _result(found)


class _Site:
    def __init__(
        self,
        request: Request,
        site: SiteConfiguration,
        trees: Trees,
        connections: Connections,
        found: _Findings,
    ) -> None:
        self._flags, self._name, self._found = request.flags, site.name, found
        secrets = Secrets(request.flags, site.new.whole, connections)
        self.old = Revision(request, site.old, lambda spec: trees.of(spec, secrets).old)
        self.new = Revision(request, site.new, lambda spec: trees.of(spec, secrets).new)

    def subjects(self) -> list[Subject]:
        flags, old, new = self._flags, self.old.configuration, self.new.configuration
        coverage = coverage_of(flags, self.old, self.new)
        remotes = blindspots.in_remotes(old, new, flags.name) if flags.source else ()
        self._found.unchecked += (*coverage.unchecked, *remotes, *blindspots.in_pins(old, new))
        self._found.unchecked += blindspots.in_floor(old.pod_security, new.pod_security)
        return coverage.subjects

    def compare(self, subject: Subject, *, is_alone: bool) -> None:
        """With several clusters, a repo is read only for those that it may reach."""
        found, was, now = self._found, self.old.configuration, self.new.configuration
        sides = [(self.new, subject.new), *([(self.old, subject.old)] if subject.old else [])]
        reaching = [
            (name, id(repo.member.resource))
            for revision, cluster in sides
            for name, repo in revision.repos(cluster.namespace).items()
            if is_alone or repo.may_reach(cluster)
        ]
        names = sorted({name for name, _ in reaching})
        old = [self.old.read(name, subject.old) if subject.old else Reading(repo=name) for name in names]
        new = Namesakes().marked([self.new.read(name, subject.new) for name in names])
        pairs = list(zip(old, new, strict=True))
        earlier = _pins(was) if subject.old else None, was.pod_security
        expected = forecast(pairs, _pins(now), now.pod_security, earlier)
        changes = tuple(map(_if_unknown, expected.changes)) if subject.new.is_implied else expected.changes
        found.outcomes.append(Outcome(self._name, subject, changes, frozenset(each for _, each in reaching)))
        skipped = self.new.skipped(subject.new)
        found.old_warnings += (each for reading in old for each in reading.warnings)
        found.warnings += (
            *(each for reading in new for each in reading.warnings),
            *expected.warnings,
            *skipped,
        )
        found.unchecked += (*skipped, *(each for pair in pairs for each in blindspots.in_readings(*pair)))
        found.unchecked += (
            each for pair in pairs for each in blindspots.in_manifests(*pair, now.pod_security)
        )
        found.unchecked += (each for each in expected.warnings if each.reason in _GAPS)
        found.paths.update(
            path for each in (*old, *new) for path in (*each.broken.values(), *(b.path for b in each.bundles))
        )
        refusals = found.workloads.add(
            (old, was), (new, now), partial(self._is_edited, subject.new.namespace)
        )
        for error in (*expected.errors, *refusals):
            found.errors[error].append(found.outcomes[-1])

    def _is_edited(self, workspace: str, part: Problem) -> bool:
        old, new = (each.repos(workspace).get(part.repo or "") for each in (self.old, self.new))
        if old and new and old.tree and new.tree and part.file:
            return differs(old.tree, new.tree, part.file)
        return not (old and new) or old.member != new.member


def _pins(configuration: Configuration) -> tuple[Pin, ...] | None:
    return configuration.pins if configuration.has_settings else None


def _if_unknown(change: Change) -> Change:
    """A level that a look-up gives may be any, and a check on weakening must not let it by."""
    is_level = change.field is Field.LABEL and change.key in LABELS
    if not (is_level and has_lookup(f"{change.old} {change.new}")):
        return change
    return replace(change, pod_security=Effect.WEAKENING, note="perhaps: the look-up needs the Cluster")


def _subjects_of(sites: list[_Site]) -> list[tuple[_Site, Subject]]:
    """--cluster-name need name a Cluster in only one site."""
    work: list[tuple[_Site, Subject]] = []
    refusals = []
    for site in sites:
        try:
            work += ((site, each) for each in site.subjects())
        except FleetnsError as error:
            if error.problems[0].reason != Reason.UNKNOWN_CLUSTER:
                raise
            refusals.append(error)
    if not work:
        raise refusals[0]
    return work


def _check_name(name: str | None, sites: list[_Site]) -> None:
    names = sorted({each for site in sites for each in (*site.old.names, *site.new.names)})
    if name and name not in names:
        remedy = f"Give --name one of: {', '.join(names)}." if names else "Leave out --name."
        raise usage(f"no repo is named {name}", remedy)


def _check_source(flags: Flags, work: list[tuple[_Site, Subject]]) -> None:
    """Otherwise a run in the wrong directory would find nothing on both sides, and so no change."""
    places = {
        (revision, subject.new.namespace) for site, subject in work for revision in (site.old, site.new)
    }
    read = [
        repo for revision, workspace in places for repo in revision.repos(workspace).values() if repo.tree
    ]
    if read and not any(each.files for each in read):
        remedy = "Run it at the repo's root, or give that as SOURCE."
        raise usage(
            f"no bundle was found {'under --path ' if flags.paths else ''}at either revision",
            f"{remedy} {blindspots.PATHS_REMEDY}" if flags.paths else remedy,
        )


def _with_clusters(
    errors: Mapping[Problem, list[Outcome]], outcomes: Mapping[str, Outcome]
) -> Iterator[Problem]:
    names = {id(outcome): name for name, outcome in outcomes.items()}
    alike = defaultdict[str, list[Problem]](list)
    for error in errors:
        alike[in_full(error)].append(error)
    for same in alike.values():
        where = sorted({names[id(each)] for error in same for each in errors[error] if id(each) in names})
        is_partial = 0 < len(where) < len(outcomes)
        yield replace(same[0], message=f"{same[0].message} (on {listed(where)})") if is_partial else same[0]


def _result(found: _Findings) -> Comparison:
    outcomes, verdicts = named(found.outcomes), found.workloads.verdicts
    groups = defaultdict[tuple[Change, ...], list[str]](list)
    for name, outcome in outcomes.items():
        groups[outcome.changes].append(name)
    return Comparison(
        unchanged_clusters=tuple(groups.pop((), ())),
        groups=tuple(ClusterChanges(clusters=tuple(names), changes=each) for each, names in groups.items()),
        implied_clusters=tuple(name for name, each in outcomes.items() if each.subject.new.is_implied),
        warnings=for_all_bundles(introduced(found.old_warnings, found.warnings)),
        errors=tuple(_with_clusters(found.errors, outcomes)),
        unchecked=for_all_bundles(distinct((*found.unchecked, *verdicts.unchecked))),
        already_refused=distinct(each for each in verdicts.already_refused if each not in found.errors),
    )
