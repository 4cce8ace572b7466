"""Keeping the configuration current, and a poller running for each of its repos."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fleetns._config.configuration import Configuration
from fleetns._config.fleet import Secret
from fleetns._engine.links import Links
from fleetns._engine.options import Request, usage
from fleetns._engine.repos import RepoSpec, RepoState, specs_of, target_of
from fleetns._engine.secrets import Secrets
from fleetns._engine.upstream import Workspace
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._plan.records import MANAGED_BY_RUN
from fleetns._sidecar.crew import Crew
from fleetns._sidecar.feeds import AgentFeed, follow
from fleetns._sidecar.metrics import Metrics
from fleetns._sidecar.poller import SETTLE_SECONDS, FetchSlots, Poller, PollerTools
from fleetns._sources.configuration import load_configuration

_log = logging.getLogger("fleetns.repos")

# At the start, repos wait this long for each other, so that a key that moved between two is not pruned.
_GRACE_SECONDS = 3.0
# Each kind has its own watch, so related changes arrive a little apart.
_GATHER_SECONDS = 0.05

Listener = Callable[[Configuration, list[RepoState]], None]


class Sources:
    def __init__(
        self, request: Request, links: Links, scratch: Path, crew: Crew, metrics: Metrics, listener: Listener
    ) -> None:
        """Raises `FleetnsError` for configuration files that cannot be run on."""
        self._request = request
        self._links = links
        self._crew = crew
        self._metrics = metrics
        self._listener = listener
        self._directories = (scratch / str(number) for number in itertools.count())
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._files_touched = False
        self._files = self._load_files()
        self._file_errors: tuple[Problem, ...] = ()
        if not (request.from_fleet or request.from_agent):
            self._specs(self._files)
        self._workspace: Workspace | None = None
        self._feed: AgentFeed | None = None
        self._configuration: Configuration | None = None
        self._pollers: dict[str, Poller] = {}
        self._grace_until = 0.0
        origin = MANAGED_BY_RUN if request.covers_configuration else ""
        self._tools = PollerTools(
            origin, links.reserved_accounts, FetchSlots(), FetchSlots(), metrics, self._tell
        )
        self.secrets = Secrets(request, self._files, links)
        self.errors: tuple[Problem, ...] = ()
        """Why the newest configuration is not in force."""
        self.tried = threading.Event()
        """Set once each repo has been tried, whether or not it could be fetched."""

    @property
    def pollers(self) -> list[Poller]:
        return list(self._pollers.values())

    def run(self) -> None:
        self._start_watches()
        while not self._crew.stop.is_set():
            self._wake.clear()
            self._reconfigure()
            grace = self._grace_until - time.monotonic()
            if not self._crew.stop.is_set():
                self._wake.wait(grace if grace > 0 else None)
            self._crew.stop.wait(_GATHER_SECONDS)
        for poller in self.pollers:
            poller.close()
        for mirror in self._workspace.mirrors.values() if self._workspace else ():
            mirror.close()
        if self._feed:
            self._feed.close()

    def wake(self) -> None:
        self._wake.set()

    def trigger(self, repo: str | None = None) -> None:
        for name, poller in list(self._pollers.items()):
            if repo in (None, name):
                poller.trigger()

    def distrust(self) -> None:
        with self._lock:
            for poller in self.pollers:
                poller.distrust()
            self._grace_until = time.monotonic() + _GRACE_SECONDS
            self._tell()
        self.wake()

    def _start_watches(self) -> None:
        request = self._request
        if request.from_fleet:
            self._workspace = Workspace(self._links.upstream, request.from_fleet)
            for kind, mirror in self._workspace.mirrors.items():
                follow(self._crew, kind, mirror, self.wake)
        if request.from_agent:
            reserved = self._links.reserved_accounts
            self._feed = AgentFeed(self._links.kube, request.home, reserved, self._crew, self.wake)
        if request.config:
            self._watch("configuration", self._configuration_paths, self._touch_files)
        if request.source:
            self._watch("directory", self._source_paths, self.trigger)

    def _watch(self, what: str, paths: Callable[[], Sequence[Path]], changed: Callable[[], None]) -> None:
        from fleetns._sources.watching import watch_paths

        self._crew.start(f"{what} watch", lambda: watch_paths(paths, changed, self._crew.stop))

    def _configuration_paths(self) -> list[Path]:
        given = [Path(path) for path in self._request.config]
        return given + [file for file in self._files.files if not any(map(file.is_relative_to, given))]

    def _source_paths(self) -> list[Path]:
        return [Path(poller.spec.source) for poller in self.pollers if poller.spec.is_directory]

    def _touch_files(self) -> None:
        self._files_touched = True
        self.wake()

    def _load_files(self) -> Configuration:
        return load_configuration([Path(path) for path in self._request.config])

    def _reload_files(self) -> None:
        try:
            files = self._load_files()
            while files != self._files and not self._crew.stop.wait(SETTLE_SECONDS):
                files, earlier = self._load_files(), files
                if files == earlier:
                    break
            self._files, self._file_errors = files, ()
        except FleetnsError as error:
            self._file_errors = error.problems

    def _reconfigure(self) -> None:
        if self._files_touched:
            self._files_touched = False
            self._reload_files()
        if self._feed:
            self._feed.refresh()
        mirrors = self._workspace.mirrors.values() if self._workspace else ()
        errors = self._file_errors
        if all(mirror.filled.is_set() for mirror in mirrors) or any(mirror.trouble for mirror in mirrors):
            try:
                self._adopt(self._workspace.over(self._files) if self._workspace else self._files)
            except FleetnsError as error:
                errors += error.problems
        self._note(errors)
        self._tell()

    def _specs(self, configuration: Configuration) -> list[RepoSpec]:
        return specs_of(self._request, configuration, self._files, target_of(self._request, configuration))

    def _adopt(self, configuration: Configuration) -> None:
        old = self._configuration
        if old and old.clusters and not configuration.clusters:
            message = "the configuration has lost its Cluster, so which bundles apply here is unknown"
            raise usage(message, "Restore it, or restart fleetns to go on without one.")
        specs = [] if self._feed else self._specs(configuration)
        for warning in set(configuration.warnings).difference(old.warnings if old else ()):
            _log.warning("%s", warning)
        credentials_changed = old is None or _credentials(old) != _credentials(configuration)
        with self._lock:
            if old is None:
                self._grace_until = time.monotonic() + _GRACE_SECONDS
            self._configuration = configuration
            self.secrets = Secrets(self._request, configuration, self._links)
            leaving, pollers = dict(self._pollers), {}
            for spec in specs:
                if poller := leaving.pop(spec.name, None):
                    poller.update(spec, self.secrets, credentials_changed=credentials_changed)
                else:
                    poller = Poller(spec, self.secrets, next(self._directories), self._tools)
                    self._crew.start(f"repo {spec.name}", poller.run)
                pollers[spec.name] = poller
            self._pollers = pollers
        for poller in leaving.values():
            poller.close()
        # Fleet's own webhook and poller leave the commit that they saw in the GitRepo's status.
        seen = {repo.metadata.name: repo.status for repo in old.repos} if old else {}
        for repo in configuration.repos:
            if seen.get(repo.metadata.name, repo.status) != repo.status:
                self.trigger(repo.metadata.name)

    def _note(self, errors: tuple[Problem, ...]) -> None:
        standing = (
            "the previous configuration stays in force" if self._configuration else "nothing is done yet"
        )
        errors = tuple(
            replace(error, message=f"{error.message} ({standing})", reason=Reason.CONFIGURATION_INVALID)
            for error in errors
        )
        for error in set(errors).difference(self.errors):
            _log.error("%s", error)
        if self.errors and not errors:
            _log.info("the configuration is valid again, and in force")
        self.errors = errors
        self._metrics.configuration_valid.set(not errors)

    def _tell(self) -> None:
        with self._lock:
            if self._configuration is None:
                return
            states = [self._feed.state] if self._feed else [poller.state for poller in self.pollers]
            all_tried = all(state.tried for state in states)
            if all_tried:
                self._grace_until = 0.0
            elif time.monotonic() < self._grace_until:
                states = [RepoState(name=state.name) for state in states]
            if self.errors:
                states = [replace(state, errors=state.errors + self.errors) for state in states]
            self._listener(self._configuration, states)
            if all_tried:
                self.tried.set()


def _credentials(configuration: Configuration) -> list[Secret]:
    return [secret for secret in configuration.secrets if secret.values]
