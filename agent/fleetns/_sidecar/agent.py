"""The sidecar, for embedding in a host program."""

import time
from collections.abc import Callable
from functools import partial
from typing import Self, Unpack

from fleetns._engine.options import Options, Request, StrPath, usage
from fleetns._model.results import Result
from fleetns._sidecar.runtime import Runtime


class Agent:
    """Keeps namespaces in line, on threads of its own, from `start` until `stop`. Also a context manager.

    It logs to the logger `fleetns`, and serves HTTP only if given `listen`, as `HOST:PORT`. `on_result` is
    called, one call at a time, with each change and each new problem.
    """

    def __init__(
        self,
        source: StrPath | None = None,
        *,
        dry_run: bool = False,
        listen: str | None = None,
        identity: str | None = None,
        on_result: Callable[[Result], None] | None = None,
        **options: Unpack[Options],
    ) -> None:
        request = Request(source=source, **options)
        request.require_input()
        self._launch = partial(
            Runtime, request, dry_run=dry_run, listen=listen, identity=identity, on_result=on_result
        )
        self._runtime: Runtime | None = None

    def start(self) -> None:
        """Returns at once. Raises `FleetnsError` for a bad configuration, kubeconfig or address."""
        if self._runtime:
            raise usage("the agent is already running", "Call stop() first.")
        self._runtime = self._launch()

    def stop(self) -> None:
        """Stops writing at once, frees the lease, and returns within a few seconds."""
        runtime, self._runtime = self._runtime, None
        if runtime:
            runtime.stop()

    def trigger(self, repo: str | None = None) -> None:
        """Look at one repo, or at all, now."""
        if runtime := self._runtime:
            runtime.sources.trigger(repo)

    def wait_until_ready(self, timeout: float | None = None) -> bool:
        """Until the caches are filled and each repo has been tried. False on a timeout, or if not running."""
        started = time.monotonic()
        while (runtime := self._runtime) and (timeout is None or time.monotonic() - started <= timeout):
            if runtime.unready() is None:
                return True
            time.sleep(0.02)
        return bool(runtime and runtime.unready() is None)

    @property
    def address(self) -> tuple[str, int] | None:
        """The host and port being served, which is how to learn the port after asking for 0."""
        return self._runtime.address if self._runtime else None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
