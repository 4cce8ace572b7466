"""The repos of one site at one revision, read for any number of clusters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.fleetfile import FleetFile, parse_spec
from fleetns._bundle.implied import Targets, targets_of
from fleetns._bundle.membership import Member, membership_of
from fleetns._bundle.objects import is_surely_keyless
from fleetns._bundle.reader import RepoReader, SharedWork
from fleetns._bundle.report import Report
from fleetns._config.flags import Flags
from fleetns._config.fleet import BundleObject, GitRepo
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.tree import Tree
from fleetns._preview.configuration import Configured
from fleetns._sources.objects import ObjectReadings, skipped_objects
from fleetns._sources.specs import RepoSpec, bare_repo, specs_of


class Request(NamedTuple):
    """What is the same for every site and revision."""

    flags: Flags
    is_bare: bool
    """Whether SOURCE is a repo of its own, for want of a GitRepo."""
    reserved_accounts: frozenset[str]
    shared: SharedWork


@dataclass(frozen=True, slots=True)
class Repo:
    member: Member
    files: Sequence[FleetFile]
    targets: Sequence[Targets]
    """Its own, and those with which its fleet files replace them."""
    spec: RepoSpec | None = None
    """None for a HelmOp or a plain Bundle."""
    tree: Tree | None = None
    """None also for a GitRepo that may not be read."""

    def may_reach(self, cluster: TargetCluster) -> bool:
        return any(map(cluster.is_among, self.targets))


class Revision:
    def __init__(self, request: Request, configured: Configured, tree_of: Callable[[RepoSpec], Tree]) -> None:
        self._request, self._files, self._tree_of = request, configured.files, tree_of
        self.configuration = configured.whole
        self.warnings = list(self.configuration.warnings)
        self.names: set[str] = set()
        """Of the repos that --name could pick, in the workspaces that have been asked for."""
        self._repos: dict[str, dict[str, Repo]] = {}

    def repos(self, workspace: str) -> Mapping[str, Repo]:
        if workspace not in self._repos:
            self._repos[workspace] = self._repos_in(workspace)
        return self._repos[workspace]

    def read(self, name: str, cluster: TargetCluster) -> Reading:
        """A repo that this revision does not have is read as one that has left."""
        flags, _, reserved, shared = self._request
        if (repo := self.repos(cluster.namespace).get(name)) is None:
            return Reading(repo=name, location=None)
        if (spec := repo.spec) is None:
            objects = ObjectReadings(flags, warns_if_unmatched=False)
            found = objects.read({name: repo.member}, self.configuration, cluster, reserved)
            return found.get(name) or Reading(repo=name)
        if not (spec.admitted and repo.tree):
            return Reading.unread(name, spec.location).with_failure(spec.errors)
        reading = RepoReader(shared).read(
            repo.tree,
            spec.admitted,
            cluster,
            scope=spec.scope,
            reserved_accounts=reserved,
            with_contents=True,
        )
        return replace(reading, warnings=(*spec.warnings, *reading.warnings))

    def skipped(self, cluster: TargetCluster) -> tuple[Problem, ...]:
        """The objects that --path leaves out. SOURCE leaves out none, since it may hold them."""
        flags, _, reserved, _ = self._request
        if not flags.paths:
            return ()
        members = membership_of(self.configuration, cluster.namespace).members
        return skipped_objects(replace(flags, source=None), members, self.configuration, cluster, reserved)

    def _repos_in(self, workspace: str) -> dict[str, Repo]:
        flags, is_bare, reserved, shared = self._request
        membership = membership_of(self.configuration, workspace)
        self.warnings += membership.warnings
        members = {
            name: each
            for name, each in membership.members.items()
            if isinstance(each.resource, GitRepo) or not flags.paths
        }
        if is_bare and flags.name not in members:
            bare = bare_repo(flags)
            members[bare.metadata.name] = Member(bare)
        self.names.update(members)
        members = {name: each for name, each in members.items() if flags.name in (None, name)}
        repos = {
            name: _object(each) for name, each in members.items() if isinstance(each.resource, BundleObject)
        }
        for spec in specs_of(flags, self.configuration, self._files, members, TargetCluster(), reserved):
            member = members[spec.name]
            assert isinstance(member.resource, GitRepo)
            given, tree = member.resource.spec, self._tree_of(spec) if spec.admitted else None
            files = RepoReader(shared).fleet_files(tree, given, spec.scope) if tree else []
            targets = [given.targets]
            for each in (each for file in files for each in targets_of(file, given.targets)):
                targets += [] if each in targets else [each]
            repos[spec.name] = Repo(member, files, targets, spec, tree)
        return repos


def _object(member: Member) -> Repo:
    assert isinstance(member.resource, BundleObject)
    if member.errors:
        return Repo(member, [], [()])
    report = Report("", "", None)
    file = parse_spec(member.resource.spec, report)
    # A workspace has many without keys, and they are no reason to look at a cluster.
    return Repo(member, [file], [] if is_surely_keyless(file, report) else targets_of(file, ()))
