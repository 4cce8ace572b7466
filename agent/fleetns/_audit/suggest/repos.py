"""SOURCE and the other repos of the configuration, each fetched once and read for many clusters."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fleetns._audit.suggest.links import Links
from fleetns._audit.suggest.reach import SOURCE, Selection
from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.membership import Member, membership_of
from fleetns._bundle.reader import RepoReader, SharedWork
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import GitRepo, Resource
from fleetns._config.syntax import listed
from fleetns._git.history import checkout_root
from fleetns._git.urls import parse
from fleetns._kube.connections import Connections
from fleetns._model import globs
from fleetns._model.problems import FleetnsError, usage
from fleetns._model.readings import Reading
from fleetns._model.repos import repo_name
from fleetns._model.tree import Tree
from fleetns._sources.configured import load_files
from fleetns._sources.directory import DirectoryTree
from fleetns._sources.gitrepos import workspace_of
from fleetns._sources.objects import ObjectReadings
from fleetns._sources.repo import repo_source
from fleetns._sources.scratch import scratch_directory
from fleetns._sources.secrets import Secrets
from fleetns._sources.slots import FetchSlots
from fleetns._sources.snapshot import Snapshot
from fleetns._sources.specs import RepoSpec, bare_repo, specs_of


class Repos:
    """SOURCE stands in for every GitRepo with its URL. --name and --path narrow nothing that is read."""

    def __init__(self, flags: Flags, connections: Connections, cleanup: ExitStack) -> None:
        self._flags, self._cleanup, self._reserved = flags, cleanup, connections.reserved_accounts
        self._files = load_files(flags)
        workspace = workspace_of(flags, connections)
        self.configuration = workspace.read(self._files) if workspace else self._files
        self._secrets = Secrets(flags, self.configuration, connections)
        self._trees: dict[tuple[str, str, str], Tree | FleetnsError] = {}
        self._shared = SharedWork()
        self._own = own = _repo_of_source(flags, self.configuration)
        # One patch is for one revision, whichever the other GitRepos follow.
        (self._source,) = self._specs(flags, {own.metadata.name: Member(own)}, TargetCluster())
        if self._source.errors:
            raise FleetnsError(*self._source.errors)
        self._tree(self._source)

    def read(self, cluster: TargetCluster) -> list[Reading]:
        members = membership_of(self.configuration, cluster.namespace).members
        others = {name: each for name, each in members.items() if not self._is_in_source(each.resource)}
        flags = replace(self._flags, source=None, branch=None, revision=None, service_account=None)
        return [
            *self.read_source(cluster),
            *(self._read(spec, spec) for spec in self._specs(flags, others, cluster)),
            *ObjectReadings(flags).read(others, self.configuration, cluster, self._reserved).values(),
        ]

    def read_source(self, cluster: TargetCluster, only: Callable[[GitRepo], bool] = bool) -> list[Reading]:
        members = membership_of(self.configuration, cluster.namespace).members
        own = {name: each for name, each in members.items() if self._is_in_source(each.resource, only)}
        if not self.configuration.repos and only(self._own):
            own = {self._own.metadata.name: Member(self._own)}
        specs = self._specs(self._flags, own, cluster)
        return [replace(self._read(spec, self._source), location=SOURCE) for spec in specs]

    def selection(self) -> Selection:
        source, prefix = self._source, PurePosixPath()
        if source.is_directory and (root := checkout_root(directory := Path(source.source).resolve())):
            source, prefix = replace(source, source=str(root)), PurePosixPath(directory.relative_to(root))
        links = Links.of(self._tree(source))
        return Selection(name=self._flags.name, paths=self._flags.paths, prefix=prefix, links=links)

    def _is_in_source(self, resource: Resource, only: Callable[[GitRepo], bool] = bool) -> bool:
        return isinstance(resource, GitRepo) and _url(resource) == _url(self._own) and only(resource)

    def _specs(self, flags: Flags, members: Mapping[str, Member], cluster: TargetCluster) -> list[RepoSpec]:
        return specs_of(flags, self.configuration, self._files, members, cluster, self._reserved)

    def _read(self, spec: RepoSpec, at: RepoSpec) -> Reading:
        unread = Reading.unread(spec.name, spec.location)
        if spec.admitted is None:
            return unread.with_failure(spec.errors)
        try:
            tree = self._tree(at)
        except FleetnsError as error:
            return unread.with_failure(error.problems)
        return RepoReader(self._shared).read(
            tree, spec.admitted, spec.cluster, reserved_accounts=self._reserved, with_contents=True
        )

    def _tree(self, spec: RepoSpec) -> Tree:
        key = spec.source, spec.branch, spec.revision
        if key not in self._trees:
            try:
                self._trees[key] = Snapshot(self._fetch(spec))
            except FleetnsError as error:
                self._trees[key] = error
        if isinstance(found := self._trees[key], FleetnsError):
            raise found
        return found

    def _fetch(self, spec: RepoSpec) -> Tree:
        scratch = Path(self._cleanup.enter_context(scratch_directory()), "clone")
        source = self._cleanup.enter_context(closing(repo_source(spec, self._secrets, scratch, FetchSlots())))
        commit = source.fetch(spec, expect_change=False)
        return self._cleanup.enter_context(commit.tree()) if commit else DirectoryTree(Path(spec.source))


def _repo_of_source(flags: Flags, configuration: Configuration) -> GitRepo:
    if not configuration.repos:
        # A --path may reach bundles through symlinks, which a walk from the root leaves out.
        return bare_repo(replace(flags, paths=(".", *map(globs.clean, flags.paths))))
    repos = [each for each in configuration.repos if flags.name in (None, *_names(each))]
    if len(urls := set(map(_url, repos))) == 1:
        return repos[0]
    choices = f"Give --name one of: {listed(sorted(each.metadata.name for each in configuration.repos))}."
    if not urls:
        raise usage(f"no GitRepo is named {flags.name}", choices)
    raise usage(f"SOURCE stands in for one repository, and the GitRepos name {len(urls)}", choices)


def _names(repo: GitRepo) -> tuple[str, str]:
    return repo.metadata.name, repo_name("GitRepo", repo.metadata.name, repo.metadata.namespace)


def _url(repo: GitRepo) -> str:
    """The same for one repository over SSH and over HTTPS."""
    address = parse(repo.spec.repo)
    url = f"{address.host}/{address.path.strip('/')}" if address else repo.spec.repo
    return url.lower().removesuffix(".git")
