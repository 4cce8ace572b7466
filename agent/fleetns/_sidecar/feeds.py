"""Watching Fleet's management cluster."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fleetns._engine.repos import RepoState
from fleetns._engine.upstream import AgentSecret, Registration
from fleetns._kube.client import Json, Kube
from fleetns._kube.watch import Mirror
from fleetns._model.declarations import AGENT_REPO
from fleetns._model.problems import FleetnsError
from fleetns._sidecar.crew import Crew


def follow(crew: Crew, name: str, mirror: Mirror[Any], news: Callable[[], None]) -> None:
    """Calls `news` for each change to what the mirror keeps, and to its health."""
    mirror.changed = lambda _, old, new: news() if old != new else None
    mirror.listed = news
    crew.start(f"{name} watch", mirror.follow)


class AgentFeed:
    """This cluster's BundleDeployments, by whichever credential the Fleet agent has at the moment."""

    def __init__(
        self, kube: Kube, agent_namespace: str, reserved: frozenset[str], crew: Crew, news: Callable[[], None]
    ) -> None:
        self._secret = AgentSecret(kube, agent_namespace)
        self._reserved = reserved
        self._crew = crew
        self._news = news
        self._link: tuple[Registration, Kube, Mirror[Json]] | None = None
        self.state = RepoState(name=AGENT_REPO)
        follow(crew, "agent credential", self._secret.mirror, news)

    def refresh(self) -> None:
        if not (self._secret.mirror.filled.is_set() or self._secret.mirror.trouble):
            return
        try:
            registration = self._secret.registration()
            deployments = self._deployments(registration)
            if deployments.trouble:
                raise deployments.trouble.with_traceback(None)
            if deployments.filled.is_set():
                self.state = registration.state(deployments.snapshot().values(), self._reserved)
        except FleetnsError as error:
            self.state = replace(
                self.state, errors=tuple(replace(p, repo=AGENT_REPO) for p in error.problems)
            )

    def close(self) -> None:
        self._secret.mirror.close()
        self._unlink()

    def _deployments(self, registration: Registration) -> Mirror[Json]:
        if self._link is None or self._link[0] != registration:
            self._unlink()
            self._link = registration, *registration.deployments()
            follow(self._crew, "BundleDeployment", self._link[2], self._news)
        return self._link[2]

    def _unlink(self) -> None:
        if self._link:
            _, kube, deployments = self._link
            deployments.close()
            kube.close()
            self._link = None
