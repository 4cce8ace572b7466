"""Reads one repo for one cluster, redoing only the work that a change has made stale."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import NamedTuple

from fleetns._bundle import holds, manifests, weights
from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.contents import ContentsReader
from fleetns._bundle.discovery import (
    Candidate,
    CandidateKey,
    Discovery,
    Folder,
    malformed,
    misnamed_file,
    unread_submodule,
)
from fleetns._bundle.files import ROOT, Files, Limit, LimitError, Place, join
from fleetns._bundle.fleetfile import BundleOptions, FleetFile, parse_fleet_file
from fleetns._bundle.lookups import has_lookup
from fleetns._bundle.names import bundle_name
from fleetns._bundle.notes import meant_namespace, notes_on
from fleetns._bundle.overlaps import Deployed, manifest_keys, overlap_warnings
from fleetns._bundle.policy import AdmittedRepo
from fleetns._bundle.report import Report
from fleetns._bundle.resolution import every_layer, has_keys, named_namespace, resolve
from fleetns._bundle.resources import has_resources
from fleetns._bundle.targeting import Context, Match, match
from fleetns._bundle.usedparts import fleet_documents
from fleetns._config.fleet import MADE_BY, GitRepoSpec
from fleetns._model import globs
from fleetns._model.contents import Contents
from fleetns._model.declarations import Declaration
from fleetns._model.holds import Hold
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.tree import Kind, Tree

_MOST_OVERLAYS = 100


class _Deployment(NamedTuple):
    """How Fleet deploys a bundle here, as far as that bears on its manifests."""

    is_plain: bool = False
    overlays: tuple[str, ...] = ()
    names_namespace: bool = False
    is_confined: bool = False


_shared_deployment = lru_cache(maxsize=16)(_Deployment)
"""Most bundles are deployed alike."""


class _ReadBundle(NamedTuple):
    """With no declaration and no errors it is for other clusters. Beside errors it is the last good one."""

    candidate: Candidate
    name: str
    declaration: Declaration | None = None
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
    linked_file: Place | None = None
    weight: int = 0
    is_reusable: bool = True
    words: holds.Words = None
    holds: tuple[Hold, ...] = ()
    notes: tuple[Problem, ...] = ()
    namespace: str | None = None
    """The one that the file names at present, if that can be made out."""
    deployment: _Deployment = _Deployment()
    differs_elsewhere: bool = False
    """Whether Pod Security may judge it otherwise on another cluster."""
    other_overlays: tuple[str, ...] = ()


class _Parsed(NamedTuple):
    file: FleetFile
    report: Report
    weight: int


def _parse(content: bytes, path: str | None) -> _Parsed:
    report, documents = Report("", "", path), fleet_documents(content, path or "")
    return _Parsed(parse_fleet_file(documents, report), report, documents.weight)


@dataclass(frozen=True, slots=True)
class SharedWork:
    """For readers of many clusters and revisions. It only grows, and is for trees that never change."""

    parse: Callable[[bytes, str | None], _Parsed] = field(default_factory=lambda: cache(_parse))
    discoveries: dict[tuple[object, ...], Discovery] = field(default_factory=dict)
    bundles: dict[tuple[object, ...], _ReadBundle] = field(default_factory=dict)
    scans: dict[tuple[Place, tuple[str, ...]], manifests.Scan] = field(default_factory=dict)
    contents: dict[tuple[Tree, Place, str | None, _Deployment], Contents] = field(default_factory=dict)


class RepoReader:
    """Remembers its last reading only, so keep one for each repo and cluster. Not thread-safe."""

    def __init__(self, shared: SharedWork | None = None) -> None:
        self._shared = shared
        self._parse = shared.parse if shared else _parse
        self._context: Context | None = None
        self._links: Mapping[str, str] = {}
        self._folders: Mapping[str, Folder] = {}
        self._bundles: Mapping[CandidateKey, _ReadBundle] = {}
        self._scans: Mapping[tuple[str, tuple[str, ...]], manifests.Scan] = {}

    def read(
        self,
        tree: Tree,
        repo: AdmittedRepo,
        cluster: TargetCluster,
        *,
        revision: str | None = None,
        scope: tuple[str, ...] = (),
        reserved_accounts: frozenset[str] = frozenset({"fleet-agent", "fleetns"}),
        with_contents: bool = False,
    ) -> Reading:
        """Never raises for bad content: problems are part of the result."""
        context = Context(
            repo=repo.name,
            name=repo.repo.metadata.name,
            targets=repo.repo.spec.targets,
            target_namespace=repo.repo.spec.target_namespace,
            policy=replace(repo.policy, paused=repo.policy.paused or cluster.paused),
            reserved_accounts=reserved_accounts,
            cluster=cluster,
            mappings=repo.mappings,
            labels={**repo.repo.metadata.labels, MADE_BY["GitRepo"]: repo.repo.metadata.name},
        )
        empty = Reading(repo=context.repo, revision=revision, policy=context.policy, scope=scope)
        if errors := [malformed(each, "--path") for each in scope if not globs.is_well_formed(each)]:
            return _assemble(empty, errors)
        files = Files(tree, self._links)
        earlier = self._bundles if context == self._context else {}
        try:
            discovery = self._discover(tree, files, repo.repo.spec, scope)
            bundles = self._bundles_of(files, _within(scope, discovery), context, earlier)
        except LimitError as error:
            remedy = "Narrow spec.paths, or split the repo among several GitRepos."
            return _assemble(empty, [Problem(message=str(error), remedy=remedy, reason=Reason.TOO_LARGE)])
        self._context, self._links = context, files.links
        self._folders, self._bundles = discovery.folders, bundles
        found = list(bundles.values())
        reading = _assemble(
            empty, discovery.errors, discovery.warnings, discovery.submodules, found, discovery.misnamed
        )
        if with_contents:
            reading = self._with_contents(reading, tree, found)
        if with_contents and not (cluster.name or cluster.labels or cluster.groups or cluster.is_implied):
            reading = _for_any_cluster(reading, tree, found)
        return self._with_manifests(reading, tree, found)

    def fleet_files(self, tree: Tree, spec: GitRepoSpec, scope: tuple[str, ...]) -> list[FleetFile]:
        """Those that can be read. `read` reports the rest."""
        files, found = Files(tree, self._links), []
        with suppress(LimitError):
            candidates = _within(scope, self._discover(tree, files, spec, scope)).values()
            _foresee_values(files, candidates)
            for candidate in candidates:
                with suppress(FleetnsError):
                    path, _ = _file_of(files, candidate)
                    found.append(self._parse(files.read(path) if path else b"", path).file)
        return found

    def read_parsed(
        self, file: FleetFile, content: bytes, tree: Tree, context: Context, report: Report
    ) -> Reading:
        """A repo that is one bundle, which Fleet deploys whatever the tree holds."""
        candidate = Candidate(".", ROOT)
        found = [_resolved(file, content, candidate, context, report, match(file, context), lambda: True)]
        reading = _assemble(Reading(repo=context.repo, policy=context.policy), (), found=found)
        return self._with_manifests(reading, tree, found)

    def _with_manifests(self, reading: Reading, tree: Tree, found: Iterable[_ReadBundle]) -> Reading:
        names = set(reading.bundle_names)
        deployed = self._deployed(tree, [each for each in found if each.name in names])
        if not any(each.manifests for each in deployed):
            return reading
        warnings = (*reading.warnings, *overlap_warnings(deployed))
        return replace(reading, manifests=manifest_keys(deployed), warnings=warnings)

    def _deployed(self, tree: Tree, bundles: Iterable[_ReadBundle]) -> list[Deployed]:
        scans, deployed, left = {}, [], manifests.MAX_REPO_COST
        shared = self._shared.scans if self._shared else {}
        # Those with keys go first, in case there is too much to read.
        for bundle in sorted(bundles, key=lambda each: not (each.declaration and each.declaration.origins)):
            assert bundle.declaration
            how, directory = bundle.deployment, bundle.candidate.directory
            found: Sequence[manifests.Manifest] = ()
            may_have_any = how.is_plain and not bundle.candidate.is_alone
            if left > 0 and may_have_any and (bundle.declaration.origins or not how.is_confined):
                key = directory.path, how.overlays
                earlier = self._scans.get(key) or shared.get((directory, how.overlays))
                scan = manifests.scan(tree, directory, how.overlays, earlier)
                scans[key] = shared[directory, how.overlays] = scan
                found, left = scan.manifests, left - scan.cost
            deployed.append(Deployed(bundle.declaration, found, how.names_namespace, how.is_confined))
        self._scans = scans
        return deployed

    def _discover(self, tree: Tree, files: Files, spec: GitRepoSpec, scope: tuple[str, ...]) -> Discovery:
        known = self._shared.discoveries if self._shared else {}
        if discovery := known.get(key := (tree, spec.bundles, spec.paths, scope)):
            return discovery
        discovery = Discovery(files, self._folders)
        for bundle in spec.bundles:
            discovery.take(bundle)
        for pattern in () if spec.bundles else spec.paths or (".",):
            # A --path must find all that it covers, or the rest would seem to have vanished.
            discovery.search(globs.clean(pattern) if pattern in scope else pattern)
        known[key] = discovery
        return discovery

    def _with_contents(self, reading: Reading, tree: Tree, found: Iterable[_ReadBundle]) -> Reading:
        reader, contents = ContentsReader(tree), {}
        known = self._shared.contents if self._shared else {}
        for bundle in found:
            if bundle.declaration and reading.declaration_of(bundle.name):
                candidate, how = bundle.candidate, bundle.deployment
                if (key := (tree, candidate.directory, candidate.file, how)) not in known:
                    known[key] = reader.read(
                        candidate, how.overlays, is_plain=how.is_plain, is_confined=how.is_confined
                    )
                contents[bundle.name] = known[key]
        return replace(reading, contents=contents)

    def _bundles_of(
        self,
        files: Files,
        candidates: Mapping[CandidateKey, Candidate],
        context: Context,
        earlier: Mapping[CandidateKey, _ReadBundle],
    ) -> dict[CandidateKey, _ReadBundle]:
        unchanged = {
            key: bundle
            for key, bundle in earlier.items()
            if key in candidates and _is_unchanged(bundle, files, candidates[key])
        }
        files.spend(Limit.VALUES, sum(each.weight for each in unchanged.values()))
        _foresee_values(files, (each for key, each in candidates.items() if key not in unchanged))
        return {
            key: unchanged.get(key) or self._bundle(files, candidate, context, earlier.get(key))
            for key, candidate in candidates.items()
        }

    def _bundle(
        self, files: Files, candidate: Candidate, context: Context, earlier: _ReadBundle | None
    ) -> _ReadBundle:
        bundle = self._read_bundle(files, candidate, context)
        if bundle.errors and earlier and earlier.declaration:
            # It goes on as it last was, and under that name, which the file may be too broken to give.
            errors = tuple(replace(error, bundle=earlier.name) for error in bundle.errors)
            bundle = bundle._replace(name=earlier.name, declaration=earlier.declaration, errors=errors)
            bundle = bundle._replace(deployment=earlier.deployment)
        elif earlier and _is_alike(earlier.declaration, bundle.declaration):
            bundle = bundle._replace(declaration=earlier.declaration)
        files.spend(Limit.VALUES, bundle.weight)
        return bundle

    def _read_bundle(self, files: Files, candidate: Candidate, context: Context) -> _ReadBundle:
        name = bundle_name(context.name, candidate.path, (candidate.is_options and candidate.file) or "")
        report = Report(context.repo, name, candidate.file and join(candidate.directory.path, candidate.file))
        try:
            report.file, linked = _file_of(files, candidate)
            content = files.read(report.file) if report.file else b""
            file, found, weight = self._parse(content, report.file)
            report.absorb(found)
            fleet_deploys = partial(_fleet_deploys, files, candidate, file)
            bundle = self._resolve(file, content, candidate, context, report, fleet_deploys)
        except FleetnsError as error:
            # The tree failed, perhaps for a moment only.
            report.add_errors(*error.problems)
            failed = _ReadBundle(candidate, report.bundle, errors=report.errors, is_reusable=False)
            return failed._replace(namespace=context.target_namespace or None)
        return bundle._replace(linked_file=linked, weight=bundle.weight + weight)

    def _resolve(
        self,
        file: FleetFile,
        content: bytes,
        candidate: Candidate,
        context: Context,
        report: Report,
        fleet_deploys: Callable[[], bool],
    ) -> _ReadBundle:
        """Without look-ups, a cluster bears on a declaration only through what it matches."""
        matched = match(file, context)
        resolved = partial(_resolved, file, content, candidate, context, report, matched, fleet_deploys)
        if not self._shared or _has_lookups(file) or context.cluster.invalid_groups:
            return resolved(with_notes=not self._shared)
        applied = tuple(map(id, matched.applied))
        is_deployed = has_keys(each.options for each in file.customizations) and fleet_deploys()
        own = candidate.path, report.bundle, id(file), matched.is_targeted, applied, is_deployed
        key = context.repo, context.target_namespace, context.policy, *own
        if key not in self._shared.bundles:
            self._shared.bundles[key] = resolved(with_notes=False)
        return self._shared.bundles[key]._replace(candidate=candidate)


def _has_lookups(file: FleetFile) -> bool:
    maps = (values for each in every_layer(file) for values in (each.labels, each.annotations) if values)
    return any(has_lookup(value.text) for values in maps for value in values.values())


def _within(scope: tuple[str, ...], discovery: Discovery) -> dict[CandidateKey, Candidate]:
    found = discovery.candidates
    return {key: each for key, each in found.items() if globs.covers(scope, each.path)} if scope else found


def _file_of(files: Files, candidate: Candidate) -> tuple[str | None, Place | None]:
    """The path of its fleet file, and its place if that had to be looked for."""
    if candidate.is_direct:
        return candidate.file and join(candidate.directory.path, candidate.file), None
    linked = _linked_file(files, candidate)
    return linked.path, linked


def _foresee_values(files: Files, candidates: Iterable[Candidate]) -> None:
    """Refuses a repo with too many before any is parsed."""
    values = 0
    for candidate in candidates:
        try:
            path, _ = _file_of(files, candidate)
            values += weights.estimated(files.read_ahead(path)) if path else 0
        except FleetnsError:
            continue  # Its bundle will say so.
        files.foresee(Limit.VALUES, values)


def _is_alike(old: Declaration | None, new: Declaration | None) -> bool:
    return old is not None and new is not None and (old, old.origins) == (new, new.origins)


def _is_unchanged(earlier: _ReadBundle, files: Files, candidate: Candidate) -> bool:
    if not (earlier.is_reusable and candidate.directory.entry.digest and earlier.candidate == candidate):
        return False
    try:
        return candidate.is_direct or _linked_file(files, candidate) == earlier.linked_file
    except FleetnsError:
        return False


def _resolved(
    file: FleetFile,
    content: bytes,
    candidate: Candidate,
    context: Context,
    report: Report,
    matched: Match,
    fleet_deploys: Callable[[], bool],
    *,
    with_notes: bool = True,
) -> _ReadBundle:
    declaration = resolve(file, matched, candidate.path, context, report, fleet_deploys=fleet_deploys)
    warnings, errors = report.warnings, report.errors
    notes = notes_on(file, matched, context, report) if with_notes else ()
    applied = matched.applied
    weight = weights.beyond_parsing(file, declaration, len(warnings) + len(errors), len(notes))
    sound = None if errors else declaration
    named = sound.namespace if sound else meant_namespace(file, applied, context, content)
    taken = set(map(id, applied))
    others = [each.options for each in file.customizations if id(each) not in taken]
    bundle = _ReadBundle(
        candidate,
        report.bundle,
        sound,
        warnings,
        errors,
        weight=weight,
        notes=notes,
        namespace=named,
        deployment=_deployment([file.options, *(each.options for each in applied)], context),
        differs_elsewhere=not matched.is_targeted or any(each.bears_on_pod_security for each in others),
        other_overlays=tuple({name: None for each in others for name in each.overlays})[:_MOST_OVERLAYS],
    )
    if not (errors or report.has_near_miss):
        return bundle
    words, namespace = holds.words_in(content), declaration.namespace if declaration else None
    near_miss = (
        () if errors else holds.for_near_miss(context.repo, bundle.name, report.file or "", namespace, words)
    )
    return bundle._replace(words=words, holds=tuple(near_miss), weight=weight + 4 * len(words or ()))


def _for_any_cluster(reading: Reading, tree: Tree, found: Iterable[_ReadBundle]) -> Reading:
    """With what the contents leave out, for want of knowing which cluster this is."""
    reader, contents, varying = ContentsReader(tree), dict(reading.contents), []
    for bundle in (each for each in found if each.differs_elsewhere):
        candidate = bundle.candidate
        varying.append(_shown(candidate))
        if bundle.name in contents and bundle.deployment.is_plain:
            contents[bundle.name] = reader.with_overlays(
                contents[bundle.name], candidate, bundle.other_overlays
            )
    return replace(reading, contents=contents, varying=tuple(varying))


def _deployment(layers: Sequence[BundleOptions], context: Context) -> _Deployment:
    overlays: list[str] = []
    is_rendered, is_confined = False, bool(context.target_namespace)
    for layer in layers:
        overlays += layer.overlays
        is_rendered |= layer.is_rendered
        is_confined |= bool(layer.namespace)
    return _shared_deployment(
        is_plain=len(overlays) <= _MOST_OVERLAYS and not is_rendered,
        overlays=tuple(overlays[:_MOST_OVERLAYS]),
        names_namespace=is_confined or bool(named_namespace(layers)),
        is_confined=is_confined,
    )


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
    empty: Reading,
    errors: Sequence[Problem],
    warnings: Iterable[Problem] = (),
    submodules: Sequence[str] = (),
    found: Iterable[_ReadBundle] = (),
    misnamed: Sequence[str] = (),
) -> Reading:
    """`errors` are those of no one bundle, and so may hide anything."""
    repo, words = empty.repo, list[holds.Words]([None] if errors else [])
    unread = (*map(unread_submodule, submodules), *map(misnamed_file, misnamed))
    all_warnings = [replace(each, repo=repo) for each in (*warnings, *unread)]
    all_errors = [replace(each, repo=repo) for each in errors]
    all_holds = [holds.for_submodule(repo, path) for path in dict.fromkeys(submodules)]
    all_holds += (holds.for_misnamed_file(repo, path) for path in dict.fromkeys(misnamed))
    all_notes: list[Problem] = []
    by_name = defaultdict(list)
    for bundle in found:
        by_name[bundle.name].append(bundle)
        all_warnings += bundle.warnings
        all_errors += bundle.errors
        all_holds += bundle.holds
        all_notes += bundle.notes
    declarations, broken, namespaces = [], {}, {}
    for name, namesakes in by_name.items():
        first = namesakes[0]
        collide = len(namesakes) > 1 and any(each.declaration or each.errors for each in namesakes)
        declaration = None if collide else first.declaration
        if declaration:
            declarations.append(declaration)
        elif first.namespace and (collide or first.errors or first.warnings):
            namespaces[name] = first.namespace
        if collide or first.errors:
            broken[name] = first.candidate.path
            words += (each.words for each in namesakes)
            shown_in = declaration.namespace if declaration else first.namespace
            for each in namesakes:
                error = _collision(repo, each, namesakes[each is first]) if collide else each.errors[0]
                all_errors.append(error)
                # A bundle's errors show in one namespace, and its keys may be missed in another.
                if each.namespace not in (None, shown_in):
                    all_notes.append(replace(error, namespace=each.namespace))
    return replace(
        empty,
        bundles=tuple(declarations),
        broken=broken,
        namespaces=namespaces,
        notes=tuple(all_notes),
        holds=(*(holds.for_errors(repo, all_errors[0], words) if all_errors else ()), *all_holds),
        warnings=tuple(dict.fromkeys(all_warnings)),
        errors=tuple(dict.fromkeys(all_errors)),
    )


def _shown(candidate: Candidate) -> str:
    return join(candidate.path, candidate.file) if candidate.file else candidate.path


def _collision(repo: str, bundle: _ReadBundle, other: _ReadBundle) -> Problem:
    return Problem(
        message=f"the bundle name {bundle.name} is also that of {_shown(other.candidate)}",
        remedy="Rename a directory, or give one of them another `name` in its fleet file.",
        reason=Reason.NAME_COLLISION,
        repo=repo,
        bundle=bundle.name,
        file=_shown(bundle.candidate),
    )
