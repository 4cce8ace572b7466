"""Which repos a request means, and all that decides how each is read."""

import re
from dataclasses import dataclass, replace
from os import fspath
from pathlib import Path

from fleetns._bundle.clusters import TargetCluster, repos_for, this_cluster
from fleetns._bundle.policy import AdmittedRepo, admit
from fleetns._config.configuration import Configuration
from fleetns._config.fleet import GitRepo, GitRepoStatus
from fleetns._engine.options import Request, usage
from fleetns._git.urls import is_url, parse, redact
from fleetns._model.problems import FleetnsError, Problem
from fleetns._plan.intent import Intent, RepoIntent


@dataclass(frozen=True, slots=True, kw_only=True)
class RepoSpec:
    name: str
    target: TargetCluster
    admitted: AdmittedRepo | None = None
    """None when `errors` say why it is not to be read."""
    errors: tuple[Problem, ...] = ()
    source: str = ""
    """A URL, which may hold a password, or a directory."""
    is_directory: bool = False
    branch: str = ""
    revision: str = ""
    scope: tuple[str, ...] = ()
    named: bool = True
    trusted: bool = False
    """The operator gave the source, and not somebody who may create GitRepos."""
    uses_secret: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class RepoState:
    """A repo as last tried."""

    name: str
    source: str = ""
    branch: str = ""
    revision: str = ""
    intent: RepoIntent | None = None
    """The last good reading, if there is one."""
    errors: tuple[Problem, ...] = ()
    """Why there is no newer one."""

    @classmethod
    def of(cls, spec: RepoSpec, intent: RepoIntent | None, errors: tuple[Problem, ...] = ()) -> "RepoState":
        return cls(
            name=spec.name,
            source=spec.source if spec.is_directory else redact(spec.source),
            branch=spec.branch,
            revision=spec.revision,
            intent=intent,
            errors=tuple(replace(error, repo=spec.name) for error in errors),
        )

    @property
    def tried(self) -> bool:
        return bool(self.intent or self.errors)

    @property
    def all_errors(self) -> tuple[Problem, ...]:
        return self.errors + (self.intent.reading.errors if self.intent else ())

    @property
    def all_warnings(self) -> tuple[Problem, ...]:
        return self.intent.reading.warnings if self.intent else ()


def intent_of(request: Request, configuration: Configuration, states: list[RepoState]) -> Intent:
    return Intent(
        repos=tuple(state.intent for state in states if state.intent),
        all_read=all(state.intent for state in states),
        has_repos=any(not (state.intent and state.intent.departed) for state in states),
        pins=configuration.pins if configuration.has_settings else None,
        pod_security=configuration.pod_security,
        create_namespaces=request.create_namespaces or configuration.create_namespaces,
        allow_empty=request.allow_empty,
        prune_leftovers=request.prune_leftovers,
    )


def target_of(request: Request, configuration: Configuration) -> TargetCluster:
    if request.from_fleet and request.cluster_name and not configuration.clusters:
        raise usage(
            f"there is no Cluster {request.cluster_name} in {request.from_fleet}",
            "Check --cluster-name, and the namespace given to --from-fleet.",
        )
    return this_cluster(
        configuration, name=request.cluster_name, labels=request.cluster_labels, groups=request.cluster_groups
    )


def specs_of(
    request: Request, configuration: Configuration, files: Configuration, target: TargetCluster
) -> list[RepoSpec]:
    """`files` is the part of the configuration that did not come from a cluster."""
    repos = {repo.metadata.name: repo for repo in repos_for(configuration, target)}
    names = sorted({*repos, *configuration.unreadable_repos})
    if request.source and not configuration.repos and not names:
        return [_spec(request, configuration, target, _bare_repo(request), named=request.name is not None)]
    if request.name and request.name not in names:
        raise usage(
            f"no GitRepo is named {request.name}", f"Give --name one of: {', '.join(names) or 'none'}."
        )
    names = [request.name] if request.name else names
    if request.source and len(names) > 1:
        message = f"SOURCE stands in for one GitRepo, and the configuration has {len(names)}"
        raise usage(message, f"Pick one with --name: {', '.join(names)}.")
    return [
        _spec(request, configuration, target, repos[name], trusted=any(repos[name] is r for r in files.repos))
        if name not in configuration.unreadable_repos
        else RepoSpec(name=name, target=target, errors=configuration.unreadable_repos[name])
        for name in names
    ]


def _bare_repo(request: Request) -> GitRepo:
    source = fspath(request.source or "")
    last = re.split("[/:]", redact(source).rstrip("/"))[-1] if _is_remote(source) else Path(source).absolute()
    stem = last if isinstance(last, str) else (last.resolve() if last.name == ".." else last).name
    guess = re.sub("[^a-z0-9]+", "-", stem.lower().removesuffix(".git"))[:63].strip("-") or "repo"
    spec = {
        "repo": source if _is_remote(source) else "",
        "paths": list(request.paths),
        "targets": [{"clusterSelector": {}}],
    }
    return GitRepo.model_validate({"metadata": {"name": request.name or guess}, "spec": spec})


def _spec(
    request: Request,
    configuration: Configuration,
    target: TargetCluster,
    repo: GitRepo,
    *,
    trusted: bool = True,
    named: bool = True,
) -> RepoSpec:
    given, own = fspath(request.source or ""), repo.spec
    is_directory = bool(given) and not _is_remote(given)
    if request.branch or request.revision or is_directory:
        branch, revision = request.branch or "", request.revision or ""
    elif given and not configuration.repos:
        branch, revision = "", ""
    else:
        branch, revision = own.branch or ("" if own.revision else "master"), own.revision
    spec = RepoSpec(
        name=repo.metadata.name,
        target=target,
        source=given or own.repo,
        is_directory=is_directory,
        branch=branch,
        revision=revision,
        scope=tuple(request.paths),
        named=named,
        trusted=trusted or bool(given),
        # A GitRepo's credentials are for its own host, and a bare SOURCE uses the caller's git set-up.
        uses_secret=not given or (bool(configuration.repos) and _origin(given) == _origin(own.repo)),
    )
    account = {"service_account": request.service_account or own.service_account}
    # The status only ever hints at a fetch, so it must not make two specs differ.
    repo = repo.model_copy(update={"spec": own.model_copy(update=account), "status": GitRepoStatus()})
    try:
        return replace(spec, admitted=admit(repo, configuration))
    except FleetnsError as error:
        return replace(spec, errors=error.problems)


def _is_remote(source: str) -> bool:
    path = Path(source)
    if is_url(source) and ("://" in source or not path.is_dir()):
        return True
    return (path / "HEAD").is_file() and (path / "objects").is_dir()  # A bare repository.


def _origin(url: str) -> str | None:
    address = parse(url)
    return address.origin if address else None
