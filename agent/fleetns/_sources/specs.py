"""Which repos the flags mean, and all that decides how each is read."""

import re
from dataclasses import dataclass, replace
from os import fspath
from pathlib import Path
from typing import NamedTuple

from fleetns._bundle.clusters import TargetCluster, repos_for, this_cluster
from fleetns._bundle.policy import AdmittedRepo, admit
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import GitRepo, GitRepoStatus
from fleetns._config.syntax import listed, shortened
from fleetns._git.urls import is_url, parse, redact
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.readings import Location
from fleetns._model.reasons import Reason


@dataclass(frozen=True, slots=True, kw_only=True)
class RepoSpec:
    name: str
    cluster: TargetCluster
    admitted: AdmittedRepo | None = None
    """None when `errors` say why it is not to be read."""
    errors: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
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
    allow_empty: bool = False
    reserved_accounts: frozenset[str] = frozenset()

    @property
    def location(self) -> Location:
        return Location(self.source if self.is_directory else redact(self.source), self.branch, self.revision)


class Registered(NamedTuple):
    """The Cluster that this cluster's Fleet agent has registered as."""

    name: str
    namespace: str


def registered_target(flags: Flags, configuration: Configuration, registered: Registered) -> TargetCluster:
    """Raises unless the workspace, its Clusters and --cluster-name all agree with the agent."""
    workspace = flags.from_fleet or ""

    def wrong(but: str, remedy: str) -> FleetnsError:
        name = shortened("/".join(filter(None, (registered.namespace, registered.name))))
        message = f"the Fleet agent in {flags.agent_namespace} is that of the Cluster {name}, but {but}"
        return FleetnsError(Problem(message=message, remedy=remedy, reason=Reason.WRONG_CLUSTER))

    if registered.namespace not in ("", workspace):
        remedy = (
            f"Give --from-fleet {shortened(registered.namespace)}, or check which cluster this is run on."
        )
        raise wrong(f"--from-fleet names {workspace}", remedy)
    candidates = [each for each in configuration.clusters if each.governs(workspace)]
    own = tuple(each for each in candidates if each.metadata.name == registered.name)
    if not own:
        others = listed(sorted(each.metadata.name for each in candidates), room=150)
        remedy = "Check that this is the management cluster that the agent has registered with."
        raise wrong(f"{workspace} has {f'only {others}' if others else 'no Cluster'}", remedy)
    if not flags.cluster_name:
        return target_of(flags, replace(configuration, clusters=own[-1:]))
    target = target_of(flags, configuration)
    if target.name != registered.name or target.namespace not in ("", workspace):
        remedy = "Leave out --cluster-name, or check which cluster this is run on."
        raise wrong(f"--cluster-name {flags.cluster_name} is another", remedy)
    return target


def target_of(flags: Flags, configuration: Configuration) -> TargetCluster:
    if flags.from_fleet and flags.cluster_name and not configuration.clusters:
        raise usage(
            f"there is no Cluster {flags.cluster_name} in {flags.from_fleet}",
            "Check --cluster-name, and the namespace given to --from-fleet.",
        )
    return this_cluster(
        configuration, name=flags.cluster_name, labels=flags.cluster_labels, groups=flags.cluster_groups
    )


def specs_of(
    flags: Flags,
    configuration: Configuration,
    files: Configuration,
    target: TargetCluster,
    reserved: frozenset[str],
) -> list[RepoSpec]:
    """`files` is the part of the configuration that did not come from a cluster."""
    repos = {repo.metadata.name: repo for repo in repos_for(configuration, target)}
    names = sorted({*repos, *configuration.unreadable_repos})
    if flags.source and not configuration.repos and not names:
        return [
            _spec(flags, configuration, target, reserved, _bare_repo(flags), named=flags.name is not None)
        ]
    if flags.name and flags.name not in names:
        raise usage(f"no GitRepo is named {flags.name}", f"Give --name one of: {', '.join(names) or 'none'}.")
    names = [flags.name] if flags.name else names
    if flags.source and len(names) > 1:
        message = f"SOURCE stands in for one GitRepo, and the configuration has {len(names)}"
        raise usage(message, f"Pick one with --name: {', '.join(names)}.")
    return [
        _spec(
            flags,
            configuration,
            target,
            reserved,
            repos[name],
            trusted=any(repos[name] is r for r in files.repos),
        )
        if name not in configuration.unreadable_repos
        else RepoSpec(name=name, cluster=target, errors=configuration.unreadable_repos[name])
        for name in names
    ]


def _bare_repo(flags: Flags) -> GitRepo:
    source = fspath(flags.source or "")
    last = re.split("[/:]", redact(source).rstrip("/"))[-1] if _is_remote(source) else Path(source).absolute()
    stem = last if isinstance(last, str) else (last.resolve() if last.name == ".." else last).name
    guess = re.sub("[^a-z0-9]+", "-", stem.lower().removesuffix(".git"))[:63].strip("-") or "repo"
    spec = {
        "repo": source if _is_remote(source) else "",
        "paths": list(flags.paths),
        "targets": [{"clusterSelector": {}}],
    }
    return GitRepo.model_validate({"metadata": {"name": flags.name or guess}, "spec": spec})


def _spec(
    flags: Flags,
    configuration: Configuration,
    target: TargetCluster,
    reserved: frozenset[str],
    repo: GitRepo,
    *,
    trusted: bool = True,
    named: bool = True,
) -> RepoSpec:
    given, own = fspath(flags.source or ""), repo.spec
    is_directory = bool(given) and not _is_remote(given)
    warnings: tuple[Problem, ...] = ()
    if flags.branch or flags.revision or is_directory:
        branch, revision = flags.branch or "", flags.revision or ""
    elif given and not configuration.repos:
        branch, revision = "", ""
    elif own.branch:
        branch, revision = own.branch, ""
        warnings = (_revision_is_ignored(repo),) if own.revision else ()
    else:
        branch, revision = "" if own.revision else "master", own.revision
    spec = RepoSpec(
        name=repo.metadata.name,
        cluster=target,
        warnings=warnings,
        source=given or own.repo,
        is_directory=is_directory,
        branch=branch,
        revision=revision,
        scope=tuple(flags.paths),
        named=named,
        allow_empty=flags.allow_empty,
        reserved_accounts=reserved,
        trusted=trusted or bool(given),
        # A GitRepo's credentials are for its own host, and a bare SOURCE uses the caller's git set-up.
        uses_secret=not given or (bool(configuration.repos) and _origin(given) == _origin(own.repo)),
    )
    account = {"service_account": flags.service_account or own.service_account}
    # The status only ever hints at a fetch, so it must not make two specs differ.
    repo = repo.model_copy(update={"spec": own.model_copy(update=account), "status": GitRepoStatus()})
    try:
        return replace(spec, admitted=admit(repo, configuration))
    except FleetnsError as error:
        return replace(spec, errors=error.problems)


def _revision_is_ignored(repo: GitRepo) -> Problem:
    return Problem(
        message=f"this is ignored: as in Fleet, the branch {shortened(repo.spec.branch)} is read",
        remedy="Remove spec.branch to stay at the revision, or remove spec.revision.",
        reason=Reason.IGNORED,
        repo=repo.metadata.name,
        field="spec.revision",
    )


def _is_remote(source: str) -> bool:
    path = Path(source)
    if is_url(source) and ("://" in source or not path.is_dir()):
        return True
    return (path / "HEAD").is_file() and (path / "objects").is_dir()  # A bare repository.


def _origin(url: str) -> str | None:
    address = parse(url)
    return address.origin if address else None
