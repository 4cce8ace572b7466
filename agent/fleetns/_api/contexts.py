"""Reading many clusters side by side, each within a time limit."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Generic, TypeVar

from fleetns._config.flags import Progress, StrPath, check_name
from fleetns._kube.client import ApiError, Kube
from fleetns._kube.contexts import Contexts
from fleetns._kube.cutoff import Cutoff
from fleetns._model.contexts import DEFAULT_TIMEOUT, ContextResult
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.reasons import Reason
from fleetns._status.observation import usual_agent_namespace

T = TypeVar("T")

# Each takes up to four file descriptors, of which macOS allows 256.
_AT_ONCE = 50
_LONGEST_TIMEOUT = 86_400
_SECONDS_TO_UNWIND = 0.2


def read_contexts(
    read: Callable[..., T],
    contexts: Sequence[str],
    *,
    kubeconfig: StrPath | None = None,
    agent_namespace: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> tuple[ContextResult[T], ...]:
    """Call `read`, such as `status`, for each kubeconfig context that a glob matches, in order of name.

    It is called on a thread of its own, with the keywords `api_client` and `agent_namespace`, and has
    `timeout` seconds. A cluster's failure is in its result. `FleetnsError` means that none was read.
    When its time is up, the client is closed and the result ignored, so pass a function that only reads.
    """
    if isinstance(contexts, str) or not contexts:
        raise usage("contexts takes a list of globs", 'Give one such as ["prod-*"].')
    if type(timeout) not in (int, float) or not 0 < timeout <= _LONGEST_TIMEOUT:
        raise usage(
            f"--timeout {timeout!r} is not a number of seconds above 0, up to a day", "Give one such as 30."
        )
    check_name("--agent-namespace", agent_namespace, dots=False)
    with TemporaryDirectory(prefix="fleetns-", ignore_cleanup_errors=True) as scratch:
        known = Contexts(kubeconfig, Path(scratch))
        names = sorted({name for glob in contexts for name in known.matching(glob)})
        readers = [_Reader(read, known, name, agent_namespace, timeout) for name in names]
        results = _side_by_side(readers, progress or (lambda *_: None))
    return tuple(results[name] for name in names)


class _Reader(threading.Thread, Generic[T]):
    """A daemon, since nothing can interrupt the look-up of a host's name."""

    def __init__(
        self, read: Callable[..., T], known: Contexts, name: str, agent_namespace: str | None, timeout: float
    ) -> None:
        super().__init__(name="fleetns-context", daemon=True)
        self._read = read
        self._known = known
        self._agent_namespace = agent_namespace
        self._host = ""
        self.context = name
        self.timeout = timeout
        self.cutoff = Cutoff()
        self.future: Future[T] = Future()

    def run(self) -> None:
        try:
            client = self._known.client(self.context, self.cutoff)
            self._host = client.configuration.host
            self._agent_namespace = self._agent_namespace or usual_agent_namespace(Kube(client))
            self.future.set_result(self._read(api_client=client, agent_namespace=self._agent_namespace))
        except Exception as error:
            self.future.set_exception(error)

    def result(self) -> ContextResult[T]:
        """As things stand: one that has not finished has timed out."""
        error = self.future.exception() if self.future.done() else self._timed_out()
        if error and not isinstance(error, FleetnsError):
            message = f"reading it failed unexpectedly: {error!r}"
            remedy = "Check that the context leads to a Kubernetes API server, and any function of your own."
            error = FleetnsError(Problem(message=message, remedy=remedy, reason=Reason.INTERNAL_ERROR))
        # A gateway answers for a cluster that is down, and a 401 comes before the cluster is looked up.
        answered = not isinstance(error, ApiError) or error.status == 403
        return ContextResult(
            context=self.context,
            reachable=bool(self._host) and answered,
            agent_namespace=self._agent_namespace,
            result=None if error else self.future.result(),
            errors=error.problems if isinstance(error, FleetnsError) else (),
        )

    def _timed_out(self) -> ApiError:
        if self._host:
            what, remedy = f"{self._host} was not read", "Check that it is up, or raise --timeout."
        else:
            what, remedy = "it got no credentials", "Log in with kubectl first, or raise --timeout."
        return ApiError(0, f"{what} within {self.timeout:g} s", remedy, Reason.TIMED_OUT)


def _side_by_side(readers: Sequence[_Reader[T]], progress: Progress) -> dict[str, ContextResult[T]]:
    results: dict[str, ContextResult[T]] = {}
    deadlines: dict[_Reader[T], float] = {}
    try:
        while len(results) < len(readers):
            progress("Reading clusters", len(results), len(readers))
            now = time.monotonic()
            for reader in readers[len(results) + len(deadlines) : len(results) + _AT_ONCE]:
                deadlines[reader] = now + reader.timeout
                reader.start()
            patience = max(0, min(deadlines.values()) - time.monotonic())
            wait([reader.future for reader in deadlines], patience, FIRST_COMPLETED)
            now = time.monotonic()
            over = [reader for reader in deadlines if reader.future.done() or now >= deadlines[reader]]
            # Results come first, since a cut makes all fail that share a credential plugin.
            results |= {reader.context: reader.result() for reader in over}
            for reader in over:
                reader.cutoff.cut()
                del deadlines[reader]
        progress("Reading clusters", len(results), len(readers))
    finally:
        for reader in deadlines:
            reader.cutoff.cut()
        wait([reader.future for reader in readers if reader.is_alive()], _SECONDS_TO_UNWIND)
    return results
