"""Reading every source once, for the commands that run once."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetns._config.configuration import Configuration
from fleetns._engine.links import Links
from fleetns._engine.loader import RepoLoader
from fleetns._engine.options import Request
from fleetns._engine.repos import RepoSpec, RepoState, specs_of, target_of
from fleetns._engine.secrets import Secrets
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._plan.intent import RepoIntent
from fleetns._sources.configuration import load_configuration

_FETCHES = 8


@dataclass(frozen=True, slots=True)
class Survey:
    configuration: Configuration
    repos: list[RepoState]

    @property
    def warnings(self) -> tuple[Problem, ...]:
        found = [*self.configuration.warnings, *(w for repo in self.repos for w in repo.all_warnings)]
        if not self.repos and not self.configuration.pins:
            remedy = "Add a GitRepo to it, or give a SOURCE."
            found.append(
                Problem(message="the configuration has no repos", remedy=remedy, reason=Reason.EMPTY)
            )
        return tuple(found)

    @property
    def errors(self) -> tuple[Problem, ...]:
        return (*(error for repo in self.repos for error in repo.all_errors), *namesakes(self.repos))


def configure(request: Request, links: Links) -> tuple[Configuration, Configuration]:
    """The whole configuration, and the part of it that is in files."""
    files = load_configuration([Path(path) for path in request.config])
    if not request.from_fleet:
        return files, files
    from fleetns._engine.upstream import Workspace

    workspace = Workspace(links.upstream, request.from_fleet)
    workspace.load()
    return workspace.over(files), files


def survey(request: Request, links: Links) -> Survey:
    configuration, files = configure(request, links)
    if request.from_agent:
        from fleetns._engine.upstream import read_agent

        return Survey(configuration, [read_agent(links.kube, request.home, links.reserved_accounts)])
    specs = specs_of(request, configuration, files, target_of(request, configuration))
    secrets, states = Secrets(request, configuration, links), list[RepoState]()
    with TemporaryDirectory(prefix="fleetns-") as scratch, ThreadPoolExecutor(_FETCHES) as pool:
        loaders = [RepoLoader(Path(scratch, str(n)), links.reserved_accounts) for n in range(len(specs))]
        try:
            request.report("Reading repos", 0, len(specs))
            for state in pool.map(_load, specs, loaders, [secrets] * len(specs)):
                states.append(state)
                request.report("Reading repos", len(states), len(specs))
        finally:
            for loader in loaders:
                loader.abort()
    return Survey(configuration, states)


def namesakes(repos: list[RepoState]) -> list[Problem]:
    """Bundles of two repos with one name. Both still apply, or a tenant could freeze another's at will."""
    first_in: dict[str, str] = {}
    return [
        Problem(
            message=f"repo {first_in[bundle.name]} also has a bundle named {bundle.name}",
            remedy="Give one of them another `name` in its fleet file.",
            reason=Reason.NAME_COLLISION,
            repo=repo.name,
            bundle=bundle.name,
        )
        for repo in repos
        for bundle in (repo.intent.reading.bundles if repo.intent else ())
        if first_in.setdefault(bundle.name, repo.name) != repo.name
    ]


def _load(spec: RepoSpec, loader: RepoLoader, secrets: Secrets) -> RepoState:
    if spec.errors:
        return RepoState.of(spec, None, spec.errors)
    try:
        reading = loader.read(spec, loader.fetch(spec, secrets.access(spec)))
    except FleetnsError as error:
        return RepoState.of(spec, None, error.problems)
    return RepoState.of(spec, RepoIntent(reading, named=spec.named))
