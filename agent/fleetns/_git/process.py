"""Runs git so that it cannot prompt, outlive its time or leave children behind."""

import math
import os
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from fleetns._git.failures import Cause, FetchError, git_failed, system_failures

_T = TypeVar("_T")
_OUTPUT_LIMIT = 1 << 20
_STDERR_KEPT = 1 << 16
_WATCH_SECONDS = 0.05

_ALWAYS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_NO_REPLACE_OBJECTS": "1",
}
_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "HOME": "/nonexistent"}
# How git is installed and which authorities the machine trusts are nobody's credentials.
_INSTALLATION = ("GIT_EXEC_PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
# Variables such as GIT_DIR and GIT_TRACE are not among these: they would misdirect git, or log secrets.
_PERSONAL = ("GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "SSH_", "NETRC", "KRB5")


@dataclass(frozen=True, slots=True)
class Environment:
    """What git is told besides its arguments. Unlike those, it is hidden from other users."""

    personal: bool = False
    """Whether the user's own git configuration, credential helpers and SSH agent apply."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    config: Sequence[tuple[str, str]] = field(default=(), repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    """Text to blank in messages."""

    def plus(self, **variables: str) -> "Environment":
        return replace(self, variables={**self.variables, **variables})

    def configured(self, config: Mapping[str, str]) -> "Environment":
        return replace(self, config=(*self.config, *config.items()))

    def to_set(self) -> dict[str, str]:
        variables = {**_ALWAYS, **({} if self.personal else _ISOLATED), **self.variables}
        inherited = os.environ.get("GIT_CONFIG_COUNT", "") if self.personal else ""
        first = int(inherited) if inherited.isdecimal() else 0
        for index, (key, value) in enumerate(self.config, first):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables | {"GIT_CONFIG_COUNT": str(first + len(self.config))}

    def to_withhold(self) -> set[str]:
        kept = _INSTALLATION + (_PERSONAL if self.personal else ())
        return {
            name for name in os.environ if name.startswith(("GIT_", *_PERSONAL)) and not name.startswith(kept)
        }


class Process:
    """A running git. `communicate` would keep all that a server makes it print, without limit."""

    def __init__(self, popen: Any, timeout: float) -> None:
        self._popen = popen
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._output = bytearray()
        self._errors = bytearray()
        self._open = {popen.stdout.fileno(): self._output, popen.stderr.fileno(): self._errors}
        self._watch: Callable[[bytearray], None] | None = None
        self._poll = select.poll()
        for pipe in self._open:
            self._poll.register(pipe, select.POLLIN)

    def ask(self, line: str) -> bytes:
        """Sends one short line and gives the first line of the answer, or nothing if git has ended."""
        self._deadline = time.monotonic() + self._timeout
        with suppress(BrokenPipeError):
            os.write(self._popen.stdin.fileno(), f"{line}\n".encode())
        while self._open and b"\n" not in self._output:
            self._receive()
        return self.read(self._output.find(b"\n") + 1)

    def read(self, size: int) -> bytes:
        while self._open and len(self._output) < size:
            self._receive()
        data = bytes(self._output[:size])
        del self._output[:size]
        return data

    def finish(
        self, given: str = "", watch: Callable[[bytearray], None] | None = None
    ) -> "subprocess.CompletedProcess[str]":
        """git must read all that is `given` before it answers. `watch` sees its messages, and may raise."""
        self._watch = watch
        with suppress(BrokenPipeError), self._popen.stdin as stdin:
            stdin.write(given.encode())
        output = os.fsdecode(self.read(_OUTPUT_LIMIT))
        if self._open:
            raise FetchError(
                "git printed far more than expected", "Check that the URL leads to a git server."
            )
        status = self._popen.wait(self._deadline - time.monotonic())
        return subprocess.CompletedProcess("git", status, output, self._errors.decode(errors="replace"))

    def _receive(self) -> None:
        if (remaining := self._deadline - time.monotonic()) <= 0:
            raise subprocess.TimeoutExpired("git", self._timeout)
        ready = self._poll.poll(1000 * (min(remaining, _WATCH_SECONDS) if self._watch else remaining))
        if self._watch and not ready:
            self._watch(self._errors)
        for pipe, _ in ready:
            if data := os.read(pipe, 1 << 16):
                self._open[pipe] += data
            else:
                self._poll.unregister(pipe)
                del self._open[pipe]
        del self._errors[:-_STDERR_KEPT]


class Runner:
    """Starts git processes, and can end them all from another thread."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.longest_silence = math.ceil(2 * timeout)
        """Should this process be killed, git and ssh have to give up on a silent host by themselves."""
        self._aborted = self._interrupted = False
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()

    def abort(self) -> None:
        self._aborted = True
        self.interrupt()

    def interrupt(self) -> None:
        """Like `abort`, but only until `resume`."""
        with self._lock:
            self._interrupted = True
            for popen in self._running:
                _kill(popen)

    def resume(self) -> None:
        self._interrupted = False

    def check(self) -> None:
        if self._aborted:
            raise FetchError("fleetns is stopping", "Start it again to continue.")
        if self._interrupted:
            raise FetchError(
                "the server was slow to answer, and other repos were waiting",
                "Check that the server answers.",
            )

    def run(
        self,
        environment: Environment,
        *arguments: str,
        otherwise: FetchError | None = None,
        given: str = "",
        watch: Callable[[bytearray], None] | None = None,
    ) -> str:
        """`otherwise` is raised in place of a failure that has no known cause."""
        with self.start(environment, *arguments) as process:
            done = process.finish(given, watch)
            if done.returncode:
                failure = git_failed(done.stderr, environment.secrets)
                raise otherwise if otherwise and failure.cause is Cause.UNKNOWN else failure
        return done.stdout.strip()

    @contextmanager
    def start(self, environment: Environment, *arguments: str) -> Iterator[Process]:
        self.check()
        silence = str(self.longest_silence)
        environment = environment.plus(GIT_HTTP_LOW_SPEED_LIMIT="1", GIT_HTTP_LOW_SPEED_TIME=silence)
        with system_failures(), (_handle := _launch(environment, arguments)).proc as popen:
            try:
                with self._lock:
                    self.check()
                    self._running.add(popen)
                yield Process(popen, self.timeout)
            except subprocess.TimeoutExpired:
                raise _timed_out(self.timeout) from None
            except FetchError:
                self.check()  # A git that `abort` killed is not at fault.
                raise
            finally:
                with self._lock:
                    self._running.discard(popen)
                    _kill(popen)

    def call(self, function: Callable[[], _T]) -> _T:
        """Gives blocking Python code the same time limit and the same way out as git."""
        future: Future[_T] = Future()

        def work() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        deadline = time.monotonic() + self.timeout
        threading.Thread(target=work, name="fleetns-git-credentials", daemon=True).start()
        while not wait([future], timeout=0.1).done:
            self.check()
            if time.monotonic() > deadline:
                raise _timed_out(self.timeout)
        return future.result()


def _launch(environment: Environment, arguments: Sequence[str]) -> Any:
    """Gives GitPython's handle, which must be held for as long as the process is wanted."""
    if not shutil.which("git"):
        raise FetchError("git is not installed", "Install git 2.32 or later, and put it on the PATH.")
    # Imported late: it takes a while, and it refuses to load where there is no git.
    from git import Git, GitCommandNotFound

    variables = environment.to_set()
    # GitPython can add to the inherited environment but not take from it.
    unset = [word for name in sorted(environment.to_withhold() - variables.keys()) for word in ("-u", name)]
    command = [*(["env", *unset] if unset else []), "git", *arguments]
    try:
        # A session of its own has no terminal to prompt on, and can be killed as a whole.
        return cast(Any, Git()).execute(
            command,
            as_process=True,
            shell=False,
            istream=subprocess.PIPE,
            env=variables,
            start_new_session=True,
        )
    except GitCommandNotFound as error:
        raise FetchError(f"{command[0]} cannot be started", "Check how it is installed.") from error


def _kill(popen: "subprocess.Popen[bytes]") -> None:
    if popen.returncode is None:  # Once it is reaped, its id may be somebody else's.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(popen.pid, signal.SIGKILL)


def _timed_out(timeout: float) -> FetchError:
    return FetchError(
        f"it timed out after {timeout:g} s",
        "Check that the server answers, and that one commit of the repository can be fetched in that time.",
    )
