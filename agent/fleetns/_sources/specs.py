"""Which repos the flags mean, and all that decides how each is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import fspath
from pathlib import Path
from typing import NamedTuple

from fleetns._bundle.clusters import TargetCluster, this_cluster
from fleetns._bundle.membership import Member
from fleetns._bundle.policy import AdmittedRepo, admit
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import GitRepo
from fleetns._config.syntax import listed, shortened
from fleetns._git.urls import is_url, parse, redact
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.readings import Location
from fleetns._model.reasons import Reason
from fleetns._model.selector import Selector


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
    with_contents: bool = False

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


def chosen(flags: Flags, configuration: Configuration, members: Mapping[str, Member]) -> dict[str, Member]:
    """The repos that the flags mean. SOURCE and --path are about git, so they leave out the others."""
    named = members.get(flags.name or "")
    if flags.git_only and named and not isinstance(named.resource, GitRepo):
        message = f"{flags.name} is the {named.resource.title}, and {flags.git_only} is only for git"
        raise usage(message, f"Leave out {flags.git_only}, or give another --name.")
    if flags.source and not configuration.repos:
        bare = bare_repo(flags)
        return {bare.metadata.name: Member(bare)}
    in_git = flags.git_only
    names = [name for name, each in members.items() if isinstance(each.resource, GitRepo) or not in_git]
    if flags.name and flags.name not in names:
        remedy = f"Give --name one of: {', '.join(names)}." if names else "Leave out --name."
        if meant := [name for name in names if members[name].resource.metadata.name == flags.name]:
            remedy = f"Did you mean {' or '.join(meant)}?"
        raise usage(f"no {'GitRepo' if in_git else 'repo'} is named {flags.name}", remedy)
    names = [flags.name] if flags.name else names
    if flags.source and len(names) > 1:
        message = f"SOURCE stands in for one GitRepo, and the configuration has {len(names)}"
        raise usage(message, f"Pick one with --name: {', '.join(names)}.")
    return {name: members[name] for name in names}


def specs_of(
    flags: Flags,
    configuration: Configuration,
    files: Configuration,
    members: Mapping[str, Member],
    target: TargetCluster,
    reserved: frozenset[str],
) -> list[RepoSpec]:
    """For the GitRepos. `files` is the part of the configuration that did not come from a cluster."""
    specs = []
    for name, (repo, mappings, errors) in members.items():
        if isinstance(repo, GitRepo):
            named, trusted = bool(flags.name or configuration.repos), any(repo is r for r in files.repos)
            spec = RepoSpec(name=name, cluster=target, errors=errors, named=named, trusted=trusted)
            specs.append(spec if errors else _completed(spec, flags, configuration, reserved, repo, mappings))
    return specs


def bare_repo(flags: Flags) -> GitRepo:
    source = fspath(flags.source or "")
    last = re.split("[/:]", redact(source).rstrip("/"))[-1] if is_remote(source) else Path(source).absolute()
    stem = last if isinstance(last, str) else (last.resolve() if last.name == ".." else last).name
    guess = re.sub("[^a-z0-9]+", "-", stem.lower().removesuffix(".git"))[:63].strip("-") or "repo"
    spec = {
        "repo": source if is_remote(source) else "",
        "paths": list(flags.paths),
        "targets": [{"clusterSelector": {}}],
    }
    return GitRepo.model_validate({"metadata": {"name": flags.name or guess}, "spec": spec})


def _completed(
    spec: RepoSpec,
    flags: Flags,
    configuration: Configuration,
    reserved: frozenset[str],
    repo: GitRepo,
    mappings: tuple[Selector, ...] | None,
) -> RepoSpec:
    given, own = fspath(flags.source or ""), repo.spec
    is_directory = bool(given) and not is_remote(given)
    warnings: tuple[Problem, ...] = ()
    if flags.branch or flags.revision or is_directory:
        branch, revision = flags.branch or "", flags.revision or ""
    elif given and not configuration.repos:
        branch, revision = "", ""
    elif own.branch:
        branch, revision = own.branch, ""
        warnings = (_revision_is_ignored(spec.name, repo),) if own.revision else ()
    else:
        branch, revision = "" if own.revision else "master", own.revision
    spec = replace(
        spec,
        warnings=warnings,
        source=given or own.repo,
        is_directory=is_directory,
        branch=branch,
        revision=revision,
        scope=tuple(flags.paths),
        allow_empty=flags.allow_empty,
        reserved_accounts=reserved,
        with_contents=flags.with_contents,
        trusted=spec.trusted or bool(given),
        # A GitRepo's credentials are for its own host, and a bare SOURCE uses the caller's git set-up.
        uses_secret=not given or (bool(configuration.repos) and _origin(given) == _origin(own.repo)),
    )
    account = {"service_account": flags.service_account or own.service_account}
    # The status only hints at a fetch, and only mappings go by labels: neither must make two specs differ.
    metadata = repo.metadata.model_copy(update={} if mappings else {"labels": {}})
    repo = GitRepo(metadata=metadata, spec=own.model_copy(update=account))
    try:
        return replace(spec, admitted=replace(admit(repo, configuration), mappings=mappings))
    except FleetnsError as error:
        return replace(spec, errors=tuple(replace(each, repo=spec.name) for each in error.problems))


def _revision_is_ignored(name: str, repo: GitRepo) -> Problem:
    return Problem(
        message=f"this is ignored: as in Fleet, the branch {shortened(repo.spec.branch)} is read",
        remedy="Remove spec.branch to stay at the revision, or remove spec.revision.",
        reason=Reason.IGNORED,
        repo=name,
        field="spec.revision",
    )


def is_remote(source: str) -> bool:
    path = Path(source)
    if is_url(source) and ("://" in source or not path.is_dir()):
        return True
    return (path / "HEAD").is_file() and (path / "objects").is_dir()  # A bare repository.


def _origin(url: str) -> str | None:
    address = parse(url)
    return address.origin if address else None
