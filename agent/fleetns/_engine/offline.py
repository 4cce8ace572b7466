"""The library's calls that need no cluster."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Unpack

from fleetns._bundle.clusters import TargetCluster, every_cluster
from fleetns._config.configuration import Configuration
from fleetns._engine.links import Links
from fleetns._engine.loader import RepoLoader
from fleetns._engine.options import Options, Request, StrPath, usage
from fleetns._engine.repos import RepoSpec, specs_of, target_of
from fleetns._engine.secrets import Secrets
from fleetns._engine.survey import configure, survey
from fleetns._git.clone import Commit
from fleetns._model.declarations import Reading
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.results import Change, ClusterChanges, Comparison, Rendering
from fleetns._plan.forecast import forecast


def render(source: StrPath | None = None, **options: Unpack[Options]) -> Rendering:
    """What git declares for one cluster.

    Problems with a repo or a bundle are in the result. `FleetnsError` means that nothing could be read.
    """
    request = Request(source=source, **options)
    request.require_input()
    with closing(Links(request, offline=True)) as links:
        found = survey(request, links)
    bundles = tuple(bundle for repo in found.repos if repo.intent for bundle in repo.intent.reading.bundles)
    return Rendering(bundles=bundles, warnings=found.warnings, errors=found.errors)


def compare(source: StrPath | None = None, *, base: str, **options: Unpack[Options]) -> Comparison:
    """What going from the revision `base` to the source as it is would change, for every Cluster."""
    request = Request(source=source, **options)
    request.require_input()
    if request.from_agent:
        raise usage("--base compares git revisions, and --from-agent reads no git", "Drop one of them.")
    groups: defaultdict[tuple[Change, ...], list[str]] = defaultdict(list)
    warnings: list[Problem] = []
    errors: list[Problem] = []
    with closing(Links(request, offline=True)) as links, TemporaryDirectory(prefix="fleetns-") as scratch:
        configuration, files = configure(request, links)
        revisions = _Revisions(Path(scratch), base, Secrets(request, configuration, links), links)
        targets = _targets(request, configuration)
        for done, (name, target) in enumerate(targets):
            request.report("Comparing clusters", done, len(targets))
            pairs = []
            for spec in specs_of(request, configuration, files, target):
                errors += spec.errors
                pairs += [] if spec.errors else [revisions.read(spec)]
            expected = forecast(pairs, configuration.pins, configuration.pod_security)
            groups[expected.changes].append(name)
            warnings += [*configuration.warnings, *expected.warnings]
            errors += expected.errors
    return Comparison(
        unchanged_clusters=tuple(groups.pop((), ())),
        groups=tuple(ClusterChanges(clusters=tuple(names), changes=each) for each, names in groups.items()),
        warnings=tuple(dict.fromkeys(warnings)),
        errors=tuple(dict.fromkeys(errors)),
    )


def _targets(request: Request, configuration: Configuration) -> Sequence[tuple[str, TargetCluster]]:
    if request.cluster_name or len(configuration.clusters) < 2:
        target = target_of(request, configuration)
        return [(target.name, target)]
    return list(_each_cluster(request, configuration))


def _each_cluster(request: Request, configuration: Configuration) -> Iterator[tuple[str, TargetCluster]]:
    clusters = every_cluster(configuration)
    one_workspace = len({cluster.namespace for cluster in clusters}) == 1
    for cluster in clusters:
        full_name = f"{cluster.namespace}/{cluster.name}".removeprefix("/")
        flagged = request.cluster_labels or request.cluster_groups
        target = target_of(replace(request, cluster_name=full_name), configuration) if flagged else cluster
        yield cluster.name if one_workspace else full_name, target


class _Revisions:
    """Each repo's two revisions, fetched once and read for each cluster."""

    def __init__(self, scratch: Path, base: str, secrets: Secrets, links: Links) -> None:
        self._scratch = scratch
        self._base = base
        self._secrets = secrets
        self._links = links
        self._fetched: dict[tuple[str, str, str, str], tuple[RepoLoader, Commit | None]] = {}

    def read(self, spec: RepoSpec) -> tuple[Reading, Reading]:
        return self._read(replace(spec, branch="", revision=self._base)), self._read(spec)

    def _read(self, spec: RepoSpec) -> Reading:
        key = spec.name, spec.source, spec.branch, spec.revision
        try:
            if key not in self._fetched:
                loader = RepoLoader(self._scratch / str(len(self._fetched)), self._links.reserved_accounts)
                self._fetched[key] = loader, loader.fetch(spec, self._secrets.access(spec))
            loader, commit = self._fetched[key]
            return loader.read(spec, commit)
        except FleetnsError as error:
            raise FleetnsError(*(replace(problem, repo=spec.name) for problem in error.problems)) from error
