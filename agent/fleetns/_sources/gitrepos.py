"""GitRepos, HelmOps and plain Bundles, from files or from Fleet. Each GitRepo has a source of its own."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.membership import Membership, membership_of
from fleetns._config.configuration import Configuration
from fleetns._config.flags import WAITING_FOR_REPOS, Flags
from fleetns._config.fleet import GitRepo, GitRepoStatus, Resource
from fleetns._kube.connections import Connections
from fleetns._model.holds import Hold
from fleetns._model.problems import Problem, usage
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._plan.desired import DesiredState
from fleetns._plan.records import RUN
from fleetns._sources import holds
from fleetns._sources.configured import ConfiguredSource
from fleetns._sources.namesakes import Namesakes
from fleetns._sources.objects import ObjectReadings, may_have_keys, skipped_objects
from fleetns._sources.repo import RepoSource, repo_source
from fleetns._sources.scratch import scratch_directory
from fleetns._sources.secrets import Secrets
from fleetns._sources.slots import FetchSlots
from fleetns._sources.source import Meanwhile, Subscriber, Watcher
from fleetns._sources.specs import Registered, chosen, registered_target, specs_of, target_of
from fleetns._sources.upstream import reading_upstream

if TYPE_CHECKING:
    from fleetns._sources.registration import Registration
    from fleetns._sources.workspace import Workspace

# That is eight for one host. From ten at once, sshd begins to drop connections.
_SLOTS_FOR_ONE_READ = 10
# Above what healthy repos take, so that as a rule one plan covers them all.
_SLOW_SECONDS = 10.0
_MOST_NAMED = 3
# At the start, repos wait this long for each other, so that a key that moved between two is not pruned.
_GRACE_SECONDS = 3.0
# Then readiness and status wait this long: a pod that is not ready gets no webhooks, for any repo.
_PATIENCE_SECONDS = 27.0


def workspace_of(flags: Flags, connections: Connections) -> "Workspace | None":
    if not flags.from_fleet:
        return None
    from fleetns._sources.workspace import Workspace  # It imports the Kubernetes client.

    with reading_upstream(flags):
        return Workspace(connections.upstream, flags.from_fleet, flags)


def _registration_of(flags: Flags, connections: Connections) -> "Registration | None":
    """None for a preview, which may be of any Cluster."""
    if not flags.from_fleet or connections.offline:
        return None
    from fleetns._sources.registration import Registration  # It imports the Kubernetes client.

    return Registration(connections.kube, flags.agent_namespace)


class GitRepoSource(ConfiguredSource):
    def __init__(self, flags: Flags, connections: Connections) -> None:
        super().__init__(flags)
        self._connections = connections
        self._registration = _registration_of(flags, connections)
        self._registered: Registered | None = None
        self._workspace = workspace_of(flags, connections)
        if not self._workspace:
            chosen(
                flags, self._files, membership_of(self._files, self._target(self._files).namespace).members
            )
        self._scratch = scratch_directory()
        self._directories = (Path(self._scratch.name, str(number)) for number in itertools.count())
        self._slots = FetchSlots()
        self._configuration = Configuration()
        self._secrets = Secrets(flags, self._configuration, connections)
        self._read_at: float | None = None
        self._repos: dict[str, RepoSource] = {}
        self._membership = Membership()
        self._is_partial = False
        self._object_readings = ObjectReadings(flags)
        self._objects: Mapping[str, Reading] = {}
        self._skipped: tuple[Problem, ...] = ()
        self._namesakes = Namesakes()
        self._grace_until = 0.0
        self._not_again: set[str] = set()

    def read(self, meanwhile: Meanwhile | None = None) -> DesiredState:
        self._slots = FetchSlots(_SLOTS_FOR_ONE_READ, once=True)
        if self._registration:
            self._registration.load()
            self._registered = self._registration.cluster()
        started = time.monotonic()
        self._adopt(self._workspace.read(self._files) if self._workspace else self._files, started)
        repos = self._repos
        due = [name for name in repos if not (name in self._not_again and repos[name].reading.is_tried)]
        with ThreadPoolExecutor(len(due) or 1) as pool:  # The slots bound the gits.
            try:
                self._await({pool.submit(repos[name].read): name for name in due}, meanwhile)
            except BaseException:
                self.close()  # On Ctrl-C, the pool must not wait for git.
                raise
        return self._as_read()

    def watch(self, watcher: Watcher) -> None:
        if self._workspace:
            self._workspace.watch(lambda kind, mirror: watcher.follow(kind, mirror, self._wake.set))
        if self._registration:
            watcher.follow("agent registration", self._registration.mirror, self._wake.set)
        super().watch(watcher)

    def state(self) -> DesiredState:
        flags = self._flags
        with self._lock:
            readings = (*(repo.reading for repo in self._repos.values()), *self._objects.values())
            if self._read_at is not None and all(each.is_tried for each in readings):
                self._grace_until = 0.0
            elif self._read_at is None or time.monotonic() < self._grace_until:
                readings = tuple(Reading.unread(each.repo, each.location) for each in readings)
            readings = self._namesakes.marked(readings)
            found = [*self._holds(), *(holds.until_fetched(each.repo) for each in readings)]
            warnings = (*self._membership.warnings, *self._skipped)
            state = DesiredState(
                readings=readings, holds=tuple(found), read_at=self._read_at, warnings=warnings
            )
            if self._read_at is None:
                return self._with_settings(state, self._files)  # Pins need no repo.
            # Given every GitRepo, whole, it is in charge of those that leave, and of pins that do.
            if not (flags.source or flags.name or flags.paths):
                # Rancher keeps Bundles of its own in a workspace, so of those it is keys that count.
                with_keys = (name for name, each in self._objects.items() if may_have_keys(each))
                present = {*self._repos, *with_keys}
                left = {each.origin for name, each in self._membership.members.items() if name in present}
                found += holds.for_departures(flags, left)
                state = replace(state, holds=tuple(found), managed_by=RUN, pins=())
            return self._with_settings(state, self._configuration)

    def refresh(self, repo: str | None = None) -> None:
        for name, source in list(self._repos.items()):
            if repo in (None, name):
                source.refresh(repo)
        if repo is None or repo in self._objects:
            if self._workspace:
                self._workspace.relist(self._trusted_from)
            if self._registration and self._registration.mirror.listed_at <= self._trusted_from:
                self._registration.mirror.relist()
            self._touch()

    def distrust(self) -> None:
        with self._lock:
            self._read_at = None
            for source in self._repos.values():
                source.distrust()
            super().distrust()

    def subscribers(self) -> Sequence[Subscriber]:
        return list(self._repos.values())

    def close(self) -> None:
        super().close()
        with self._lock:
            for source in self._repos.values():
                source.close()
        if self._workspace:
            self._workspace.close()
        if self._registration:
            self._registration.mirror.close()
        self._scratch.cleanup()

    def _await(self, reads: Mapping[Future[DesiredState], str], meanwhile: Meanwhile | None) -> None:
        left, slow = set(reads), list[str]()
        self._flags.report("Reading repos", 0, len(reads))
        while left:
            try:
                for read in as_completed(left, _SLOW_SECONDS):
                    left.remove(read)
                    read.result()
                    self._flags.report("Reading repos", len(reads) - len(left), len(reads))
            except TimeoutError:
                is_news, slow = not slow, sorted(reads[each] for each in left)
                if is_news:
                    more = f" and {len(slow) - _MOST_NAMED:,} more" if slow[_MOST_NAMED:] else ""
                    self._flags.report(
                        f"{WAITING_FOR_REPOS} {', '.join(slow[:_MOST_NAMED])}{more}", 0, len(slow)
                    )
                if meanwhile:
                    meanwhile(self._as_read(holds.STILL_READING))
        self._not_again = {*slow, *(name for name, each in self._repos.items() if each.reading.is_stale)}

    def _as_read(self, *doubts: Hold) -> DesiredState:
        readings = [*(each.reading for each in self._repos.values()), *self._objects.values()]
        warnings = [*self._membership.warnings, *self._skipped]
        if not (readings or self._skipped):
            warnings += [each for each in self._why_no_repos() if each not in warnings]
        if self._flags.prune_delay not in (0, Flags.prune_delay):
            message = (
                "--prune-delay delays nothing here: it is for --from-agent, and GitRepos that leave `run`"
            )
            warnings.append(Problem(message=message, reason=Reason.IGNORED))
        state = DesiredState(
            readings=self._namesakes.marked(readings),
            holds=(*doubts, *self._holds()),
            warnings=tuple(warnings),
        )
        return self._with_settings(state, self._configuration)

    def _why_no_repos(self) -> Iterator[Problem]:
        configuration, members = self._configuration, self._membership.members
        declaring: list[Resource] = [*configuration.repos, *configuration.bundles]
        target = self._target(configuration)
        if not members and (elsewhere := [each for each in declaring if not each.governs(target.namespace)]):
            kind, home = elsewhere[0].kind, elsewhere[0].metadata.namespace
            message = f"no {kind} is in {target.namespace}, the namespace of the Cluster {target.title}"
            remedy = f"As in Fleet, one in {home} needs a BundleNamespaceMapping in {home}."
            if mapping := next((each for each in configuration.mappings if each.governs(home)), None):
                remedy = f"To bring those of {home} here, see the warning about {mapping.title}."
            yield from self._membership.misses
            yield Problem(message=message, remedy=remedy, reason=Reason.EMPTY)
        elif not configuration.pins:
            lack = "GitRepo, and no HelmOp or Bundle with keys for this cluster" if members else "repos"
            remedy = "Add a GitRepo to it, or give a SOURCE."
            yield Problem(message=f"the configuration has no {lack}", remedy=remedy, reason=Reason.EMPTY)

    def _with_settings(self, state: DesiredState, configuration: Configuration) -> DesiredState:
        state = super()._with_settings(state, configuration)
        members = self._membership.members
        own = [name for name, each in members.items() if "." in name and each.origin == "GitRepo"]
        return replace(state, holds=holds.sparing(own, state.holds)) if own else state

    def _holds(self) -> Iterator[Hold]:
        if self._errors:
            yield holds.OUTDATED_CONFIGURATION
        if self._is_partial:
            yield holds.PARTLY_READ
        yield from self._membership.holds

    def _update(self, watcher: Watcher) -> None:
        read_at, configuration = self._files_read_at, self._files
        if registration := self._registration:
            if not registration.is_listed(self._trusted_from):
                return
            if (registered := registration.cluster()) != self._registered:
                # What is in force may be another Cluster's, so it must not stay if the rest fails.
                self._registered, self._read_at = registered, None
        if workspace := self._workspace:
            if not (listed := workspace.over(self._files, self._trusted_from)):
                return
            configuration, read_at = listed[0], min(read_at, listed[1])
        for source in self._adopt(configuration, read_at):
            source.watch(watcher)
        if self._read_at is None:
            self._grace_until = time.monotonic() + _GRACE_SECONDS
            watcher.start("grace", lambda: self._wait_for_repos(watcher))
        self._read_at = read_at

    def _wait_for_repos(self, watcher: Watcher) -> None:
        if self._closed.wait(_GRACE_SECONDS):
            return
        watcher.changed()
        late = [name for name, each in self._repos.items() if not each.reading.is_tried]
        if late and not self._closed.wait(_PATIENCE_SECONDS):
            for source in filter(None, map(self._repos.get, late)):
                source.stop_waiting()
            watcher.changed()

    def _target(self, configuration: Configuration) -> TargetCluster:
        if self._registered:
            return registered_target(self._flags, configuration, self._registered)
        return target_of(self._flags, configuration)

    def _adopt(self, configuration: Configuration, read_at: float) -> list[RepoSource]:
        """Returns the sources that are new."""
        old = self._configuration
        remedy = "Restore it, or restart fleetns to go on without one."
        if old.clusters and not configuration.clusters:
            raise usage("the configuration has lost its Cluster, so which bundles apply is unknown", remedy)
        if self._flags.source and old.repos and not configuration.repos:
            raise usage("the configuration has lost its GitRepo, which gives SOURCE its account", remedy)
        flags, target, reserved = (
            self._flags,
            self._target(configuration),
            self._connections.reserved_accounts,
        )
        membership = membership_of(configuration, target.namespace)
        members = chosen(flags, configuration, membership.members)
        specs = specs_of(flags, configuration, self._files, members, target, reserved)
        self._objects = self._object_readings.read(members, configuration, target, reserved, read_at)
        self._skipped = skipped_objects(flags, membership.members, configuration, target, reserved)
        self._is_partial = bool(flags.paths or membership.members.keys() - members.keys())
        if configuration.secrets != old.secrets:
            self._secrets = Secrets(self._flags, configuration, self._connections)
        leaving, repos, new = dict(self._repos), {}, []
        for spec in specs:
            if source := leaving.pop(spec.name, None):
                source.update(spec, self._secrets)
            else:
                new.append(source := repo_source(spec, self._secrets, next(self._directories), self._slots))
            repos[spec.name] = source
        seen = _statuses(self._membership)
        self._configuration, self._membership, self._repos = configuration, membership, repos
        for source in leaving.values():
            source.close()
        # Fleet's own webhook and poller leave the commit that they saw in the GitRepo's status.
        for name, status in _statuses(membership).items():
            if (before := seen.get(name, status)) != status:
                if name in repos:
                    is_pushed = status.webhook_commit != before.webhook_commit
                    repos[name].expect(status.webhook_commit if is_pushed else status.commit)
                self.refresh(name)
        return new


def _statuses(membership: Membership) -> dict[str, GitRepoStatus]:
    return {
        name: repo.status for name, (repo, _, _) in membership.members.items() if isinstance(repo, GitRepo)
    }
