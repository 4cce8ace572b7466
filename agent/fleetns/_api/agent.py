"""The sidecar, for embedding in a host program."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from fleetns._api.assembly import open_source
from fleetns._api.options import Options, flags_of
from fleetns._config.flags import StrPath
from fleetns._kube.client import Kube
from fleetns._kube.connections import Connections
from fleetns._kube.lease import Leadership
from fleetns._model.problems import usage
from fleetns._model.results import Result
from fleetns._sidecar.runtime import Runtime, ShieldEndpoint
from fleetns._sources.scratch import scratch_directory

if TYPE_CHECKING:
    from fleetns._identity.certificate import Identity


class Agent:
    """Keeps namespaces in line, on threads of its own, from `start` until `stop`. Also a context manager.

    It logs to the logger `fleetns`, and serves HTTP only if given `listen`, as `HOST:PORT`. `on_result` is
    called, one call at a time, with each change and each new problem. Given `shield_listen`, and in
    `shield_certs` a directory with `tls.crt` and `tls.key`, it serves the shield's webhook too.
    """

    def __init__(
        self,
        source: StrPath | None = None,
        *,
        dry_run: bool = False,
        listen: str | None = None,
        shield_listen: str | None = None,
        shield_certs: StrPath | None = None,
        identity: str | None = None,
        on_result: Callable[[Result], None] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._flags = flags_of(options, source)
        self._flags.require_input()
        self._dry_run = dry_run
        self._listen = listen
        if (shield_listen is None) != (shield_certs is None):
            raise usage("--shield-listen and --shield-certs go together", "Give both, or neither.")
        self._shield = (
            None
            if shield_listen is None or shield_certs is None
            else ShieldEndpoint(shield_listen, Path(shield_certs).absolute())
        )
        self._user = identity
        self._on_result = on_result
        self._runtime: Runtime | None = None
        self._cleanup = ExitStack()

    def start(self) -> None:
        """Returns at once. Raises `FleetnsError` for a bad configuration, kubeconfig or address."""
        if self._runtime:
            raise usage("the agent is already running", "Call stop() first.")
        with ExitStack() as stack:
            leadership = Leadership()
            connections = stack.enter_context(closing(Connections(self._flags, may_write=leadership.held)))
            identity = _identity(connections.kube, self._user, stack) if self._user else None
            connections = connections.acting_as(identity.kube if identity else connections.kube)
            source = stack.enter_context(closing(open_source(self._flags, connections)))
            self._runtime = Runtime(
                self._flags,
                source,
                connections.kube,
                leadership,
                identity,
                dry_run=self._dry_run,
                listen=self._listen,
                shield=self._shield,
                on_result=self._on_result,
            )
            stack.callback(self._runtime.stop)
            self._cleanup = stack.pop_all()

    def stop(self) -> None:
        """Stops writing at once, frees the lease, and returns within a few seconds."""
        self._runtime = None
        self._cleanup.close()

    def trigger(self, repo: str | None = None) -> None:
        """Look at one repo, or at all, now."""
        if runtime := self._runtime:
            runtime.source.refresh(repo)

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

    @property
    def shield_address(self) -> tuple[str, int] | None:
        """Like `address`, for the shield's webhook."""
        return self._runtime.shield_address if self._runtime else None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _identity(bootstrap: Kube, user: str, stack: ExitStack) -> "Identity":
    from fleetns._identity.certificate import Identity

    memory = os.environ.get("FLEETNS_KEY_DIR") or ("/dev/shm" if Path("/dev/shm").is_dir() else None)
    directory = Path(stack.enter_context(scratch_directory(memory)))
    return stack.enter_context(closing(Identity(bootstrap, user, directory)))
