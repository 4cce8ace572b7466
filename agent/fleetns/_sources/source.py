"""The one interface of all sources."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from fleetns._plan.desired import DesiredState

if TYPE_CHECKING:
    from fleetns._kube.watch import Mirror


Meanwhile = Callable[[DesiredState], object]


@dataclass(frozen=True, slots=True)
class Watcher:
    """What a source needs of whoever watches it."""

    start: Callable[[str, Callable[[], object]], object]
    """Runs a function on a thread of that name."""
    stop: threading.Event
    changed: Callable[[], object]
    """To be called, with no lock held, whenever `Source.state` may have changed."""
    fetched: Callable[[str, float], None]
    """To be told the result of each look at a repo, and the seconds that it took."""

    def follow(self, name: str, mirror: "Mirror[Any]", news: Callable[[], object]) -> None:
        """Calls `news` for each change to what the mirror keeps, and to its health."""
        self.start(f"{name} watch", lambda: mirror.follow(lambda _, old, new: old == new or news(), news))


class Subscriber(Protocol):
    """A repo that a git host's webhook may be about."""

    def follows(self, concerns: Callable[[str, str, str], bool]) -> bool:
        """`concerns` is asked about its URL, branch and revision."""

    def webhook_secret(self) -> Mapping[str, bytes] | None:
        """None if there is none. Raises `FleetnsError` if that is not known."""

    def pushed(self) -> None: ...


class Source(ABC):
    """`sync` calls `read`. `run` calls `watch` once, and `state` whenever it is told of a change."""

    @abstractmethod
    def read(self, meanwhile: Meanwhile | None = None) -> DesiredState:
        """Look now, and wait for it. A repo's problems are in the result; `FleetnsError` is about all.

        While some repos are slow, `meanwhile` is given the rest now and then, with every prune held.
        Those that were slow to the last, or failed, are not looked at by the next call.
        """

    @abstractmethod
    def watch(self, watcher: Watcher) -> None:
        """Keep `state` current from now on."""

    @abstractmethod
    def state(self) -> DesiredState:
        """As last seen."""

    @abstractmethod
    def refresh(self, repo: str | None = None) -> None:
        """Read one repo again soon, or everything, and tell the watcher even if nothing has changed."""

    @abstractmethod
    def distrust(self) -> None:
        """Withdraw all that was read, and read it again: another replica may have seen something newer."""

    @abstractmethod
    def close(self) -> None: ...

    def subscribers(self) -> Sequence[Subscriber]:
        return ()
