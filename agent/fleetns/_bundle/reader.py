"""Reads one repo for one cluster, redoing only the work that a change has made stale."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.discovery import Candidate, Discovery, Folder, malformed
from fleetns._bundle.files import Files, Limit, LimitError, Place, join
from fleetns._bundle.fleetfile import FleetFile, parse_fleet_file
from fleetns._bundle.names import bundle_name
from fleetns._bundle.policy import AdmittedRepo
from fleetns._bundle.report import Report
from fleetns._bundle.resolution import Context, resolve
from fleetns._bundle.resources import has_resources
from fleetns._config.fleet import GitRepoSpec
from fleetns._config.yaml import Documents
from fleetns._model import globs
from fleetns._model.declarations import Declaration, Reading
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.tree import Kind, Tree


class _Outcome(NamedTuple):
    """What came of one candidate. With neither a declaration nor errors, it is for other clusters."""

    candidate: Candidate
    name: str
    declaration: Declaration | None = None
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
    linked_file: Place | None = None
    weight: int = 0
    is_reusable: bool = True


class RepoReader:
    """Remembers its last reading only, so keep one for each repo and cluster. Not thread-safe."""

    def __init__(self) -> None:
        self._context: Context | None = None
        self._links: Mapping[str, str] = {}
        self._folders: Mapping[str, Folder] = {}
        self._outcomes: Mapping[tuple[str, str | None], _Outcome] = {}

    def read(
        self,
        tree: Tree,
        repo: AdmittedRepo,
        cluster: TargetCluster,
        *,
        revision: str | None = None,
        scope: tuple[str, ...] = (),
        reserved_accounts: frozenset[str] = frozenset({"fleet-agent", "fleetns"}),
    ) -> Reading:
        """Never raises for bad content: problems are part of the result."""
        context = Context(
            repo=repo.repo.metadata.name,
            targets=repo.repo.spec.targets,
            target_namespace=repo.repo.spec.target_namespace,
            terms=replace(repo.terms, paused=repo.terms.paused or cluster.paused),
            allowed_accounts=repo.allowed_accounts,
            reserved_accounts=reserved_accounts,
            cluster=cluster,
        )
        empty = Reading(repo=context.repo, revision=revision, terms=context.terms, scope=scope)
        if errors := [malformed(each, "--path") for each in scope if not globs.is_well_formed(each)]:
            return _assemble(empty, [], [], errors)
        files = Files(tree, self._links)
        is_same_context = context == self._context
        try:
            discovery = self._discover(files, repo.repo.spec, scope)
            outcomes = {
                key: _outcome(files, candidate, context, self._outcomes.get(key), is_same_context)
                for key, candidate in discovery.candidates.items()
                if not scope or globs.covers(scope, candidate.path)
            }
        except LimitError as error:
            remedy = "Narrow spec.paths, or split the repo among several GitRepos."
            return _assemble(
                empty, [], [], [Problem(message=str(error), remedy=remedy, reason=Reason.TOO_LARGE)]
            )
        self._context, self._links = context, files.links
        self._folders, self._outcomes = discovery.folders, outcomes
        return _assemble(empty, outcomes.values(), discovery.warnings, discovery.errors)

    def _discover(self, files: Files, spec: GitRepoSpec, scope: tuple[str, ...]) -> Discovery:
        discovery = Discovery(files, self._folders)
        for bundle in spec.bundles:
            discovery.take(bundle)
        for pattern in () if spec.bundles else spec.paths or (".",):
            # A --path must find all that it covers, or the rest would seem to have vanished.
            discovery.search(globs.clean(pattern) if pattern in scope else pattern)
        return discovery


def _outcome(
    files: Files, candidate: Candidate, context: Context, earlier: _Outcome | None, is_same_context: bool
) -> _Outcome:
    if earlier and is_same_context and _still_holds(earlier, files, candidate):
        outcome = earlier
    else:
        outcome = _read_bundle(files, candidate, context)
        if earlier and earlier.declaration == outcome.declaration:
            outcome = outcome._replace(declaration=earlier.declaration)
    files.spend(Limit.VALUES, outcome.weight)
    return outcome


def _still_holds(earlier: _Outcome, files: Files, candidate: Candidate) -> bool:
    if not (earlier.is_reusable and candidate.directory.entry.digest and earlier.candidate == candidate):
        return False
    try:
        return candidate.is_direct or _linked_file(files, candidate) == earlier.linked_file
    except FleetnsError:
        return False


def _read_bundle(files: Files, candidate: Candidate, context: Context) -> _Outcome:
    name = bundle_name(context.repo, candidate.path, (candidate.is_options and candidate.file) or "")
    report = Report(context.repo, name, candidate.file and join(candidate.directory.path, candidate.file))
    try:
        linked = None if candidate.is_direct else _linked_file(files, candidate)
        report.file = linked.path if linked else report.file
        documents = Documents(files.read(report.file) if report.file else b"", report.file or "")
        file = parse_fleet_file(documents, report)
        fleet_deploys = partial(_fleet_deploys, files, candidate, file)
        declaration = resolve(file, candidate.path, context, report, fleet_deploys=fleet_deploys)
    except FleetnsError as error:
        # The tree failed, perhaps for a moment only.
        report.add_errors(*error.problems)
        return _Outcome(candidate, report.bundle, errors=report.errors, is_reusable=False)
    warnings, errors = report.warnings, report.errors
    weight = documents.weight + _weight(file, declaration, len(warnings) + len(errors))
    return _Outcome(
        candidate, report.bundle, None if errors else declaration, warnings, errors, linked, weight
    )


def _weight(file: FleetFile, declaration: Declaration | None, problems: int) -> int:
    """What a bundle costs in time and memory beyond its parsing, as a number of YAML values."""
    weight = 30 * (len(file.customizations) + len(file.override_targets or ())) + 50 * problems
    if declaration:
        weight += 4 * (len(declaration.labels) + len(declaration.annotations))
        weight += sum(map(len, declaration.annotations.values())) // 8
    return weight


def _linked_file(files: Files, candidate: Candidate) -> Place:
    place = files.find(candidate.directory.path, candidate.file or "")
    if place is None or place.entry.kind is not Kind.FILE:
        message = "this does not lead to a file" if place else "this does not exist, or leads nowhere"
        raise FleetnsError(Problem(message=message, remedy="Restore the file, or remove what points to it."))
    return place


def _fleet_deploys(files: Files, candidate: Candidate, file: FleetFile) -> bool:
    besides = {"fleet.yaml", *map(globs.clean, file.values_files)}
    if candidate.is_options and candidate.file:
        besides.add(candidate.file)
    return file.names_chart or has_resources(files, candidate.directory.path, besides)


def _assemble(
    empty: Reading, outcomes: Iterable[_Outcome], warnings: Iterable[Problem], errors: Iterable[Problem]
) -> Reading:
    all_warnings = [replace(problem, repo=empty.repo) for problem in warnings]
    all_errors = [replace(problem, repo=empty.repo) for problem in errors]
    by_name = defaultdict(list)
    for outcome in outcomes:
        by_name[outcome.name].append(outcome)
        all_warnings += outcome.warnings
        all_errors += outcome.errors
    bundles = []
    broken = {}
    for name, namesakes in by_name.items():
        first = namesakes[0]
        if len(namesakes) > 1 and any(each.declaration or each.errors for each in namesakes):
            all_errors += (_collision(empty.repo, each, namesakes[each is first]) for each in namesakes)
            broken[name] = first.candidate.path
        elif first.errors:
            broken[name] = first.candidate.path
        elif first.declaration:
            bundles.append(first.declaration)
    return replace(
        empty,
        bundles=tuple(bundles),
        broken=broken,
        complete=not all_errors,
        warnings=tuple(dict.fromkeys(all_warnings)),
        errors=tuple(dict.fromkeys(all_errors)),
    )


def _collision(repo: str, outcome: _Outcome, other: _Outcome) -> Problem:
    def shown(candidate: Candidate) -> str:
        return join(candidate.path, candidate.file) if candidate.file else candidate.path

    return Problem(
        message=f"the bundle name {outcome.name} is also that of {shown(other.candidate)}",
        remedy="Rename a directory, or give one of them another `name` in its fleet file.",
        reason=Reason.NAME_COLLISION,
        repo=repo,
        bundle=outcome.name,
        file=shown(outcome.candidate),
    )
