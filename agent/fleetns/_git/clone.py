"""Commits, from a remote through a disposable clone or from the user's own checkout."""

import re
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol, TypeVar

from fleetns._git import githubapp
from fleetns._git.access import Access
from fleetns._git.credentials import connect
from fleetns._git.failures import Cause, FetchError, system_failures, trying_to
from fleetns._git.history import check_revision, unrelated_histories
from fleetns._git.objects import Commit
from fleetns._git.process import Environment, Runner
from fleetns._git.remote import Blobs, LargeRepoError, Remote, ref_names
from fleetns._git.store import TIP, Store
from fleetns._git.urls import Address, redact
from fleetns._model.text import printable

__all__ = ["Clone", "Commit", "local_commit"]

_T = TypeVar("_T")
_TIMEOUT = 120
# A request for a token cannot be interrupted, so this bounds how many are left running.
_TOKEN_TIMEOUT = 15
_COMMIT_ID = re.compile(r"[0-9a-fA-F]{4,40}")


class Pacing(Protocol):
    """Decides when a clone's gits may run."""

    @property
    def readers(self) -> AbstractContextManager[object]:
        """Entered for as long as one reads objects."""

    def call(self, url: str, runner: Runner, work: Callable[[], _T]) -> _T:
        """Does work that waits for a remote. It may interrupt the runner, and do the work again."""


class _Fetched(NamedTuple):
    sha: str
    advertised: str
    """What the remote's ref pointed to: for an annotated tag the tag itself, for a commit id nothing."""


@dataclass(slots=True)
class _Session:
    """What has been learnt about one request. It is forgotten when the request changes."""

    access: Access
    names: list[str]
    revision: str
    last: _Fetched | None = None
    url: str = ""
    blobs: Blobs = Blobs.SMALL
    token: bytes = field(default=b"", repr=False)
    token_expiry: float = 0


class Clone:
    """A shallow, bare cache of one remote. `directory` is its alone, and is deleted at will.

    Its replacement is built beside it, so the parent must be writable too.
    A commit stays readable until a later fetch succeeds, unless the clone is damaged or the disk is full.
    Where the server allows it, large files and all those of a large repo are fetched only once they are read.
    """

    def __init__(self, directory: Path, timeout: float = _TIMEOUT, pacing: Pacing | None = None) -> None:
        self._pacing = pacing
        self._directory = directory.absolute()
        self._runner = Runner(timeout)
        self._lock = threading.Lock()
        self._store: Store | None = None
        self._session: _Session | None = None

    def fetch(
        self, access: Access, *, branch: str = "", revision: str = "", expect_change: bool = False
    ) -> Commit:
        """The commit that `revision`, else `branch`, else the remote's HEAD stands for.

        `expect_change` fetches at once, without first asking whether the ref has moved.
        """
        with self._lock, _fetching(access):
            self._runner.check()
            request, session = (access, ref_names(branch, revision), revision), self._session
            if not session or (session.access, session.names, session.revision) != request:
                session = self._session = _Session(*request)
            session.last = self._talk(session, partial(self._update, session, expect_change=expect_change))
            assert self._store
            return self._store.commit(session.last.sha, partial(self._fetch_blobs, session))

    def fetch_merge_base(self, access: Access, base: str, *, branch: str = "", revision: str = "") -> Commit:
        """The newest commit that `base` shares with what `fetch` would give. It takes every commit."""
        session = _Session(access, [], "")
        with self._lock, trying_to(printable(f"find the merge base with {base} at {redact(access.url)}")):
            self._directory.mkdir(parents=True)
            store = Store(self._directory, self._runner)
            ends = ("", base), (branch, revision)
            tips = self._talk(session, lambda remote: [_with_history(remote, store, *each) for each in ends])
            git = partial(self._runner.run, store.inside(Environment()))
            sha = git("merge-base", *tips, otherwise=unrelated_histories())
        return self.fetch(access, revision=sha)

    def abort(self) -> None:
        """Kills any running git, and makes every later call fail. Safe from any thread."""
        self._runner.abort()

    def _talk(self, session: _Session, work: Callable[[Remote], _T]) -> _T:
        def connected() -> _T:
            self._runner.check()
            scratch = self._directory.parent
            scratch.mkdir(parents=True, exist_ok=True)
            # A redirect is remembered only for as long as it works.
            redirected, session.url = session.url, ""
            app_token, silence = partial(self._app_token, session), self._runner.longest_silence
            try:
                with connect(session.access, app_token, scratch, silence) as (url, environment):
                    result = work(remote := Remote(self._runner, redirected or url, environment))
            except FetchError as error:
                if error.cause is Cause.REFUSED:
                    session.token_expiry = 0
                raise
            session.url = remote.url
            return result

        return self._pacing.call(session.access.url, self._runner, connected) if self._pacing else connected()

    def _fetch_blobs(self, session: _Session, digests: Collection[str]) -> None:
        def work(remote: Remote) -> None:
            assert self._store
            try:
                with self._store.completing():
                    remote.fetch_blobs(self._store, digests)
            except FetchError as error:
                if "unadvertised object" not in str(error):
                    raise
                session.blobs = Blobs.ALL  # The server leaves files out, but will not give them singly.
                session.last = self._replace(session, remote)

        with self._lock, _fetching(session.access):
            self._talk(session, work)

    def _update(self, session: _Session, remote: Remote, *, expect_change: bool) -> _Fetched:
        try:
            return self._bring_up_to_date(session, remote, expect_change)
        except LargeRepoError:
            session.blobs = Blobs.NONE
            return self._replace(session, remote)

    def _bring_up_to_date(self, session: _Session, remote: Remote, expect_change: bool) -> _Fetched:
        if (store := self._store) and store.is_usable():
            try:
                with system_failures():
                    if session.last and _is_current(session.last, session, remote, store, expect_change):
                        return session.last
                    if store.is_overgrown():
                        return self._replace(session, remote)
                    return self._fetch_into(store, session, remote)
            except FetchError as error:
                if error.cause is Cause.UNKNOWN:  # It may be this clone's fault, such as a stale lock.
                    return self._replace(session, remote)
                if error.cause is not Cause.DISK_FULL:
                    raise
        shutil.rmtree(self._directory, ignore_errors=True)
        return self._replace(session, remote)

    def _replace(self, session: _Session, remote: Remote) -> _Fetched:
        """Clones beside the old clone, so that a remote's failure does not cost the last good commit."""
        with TemporaryDirectory(dir=self._directory.parent, ignore_cleanup_errors=True) as beside:
            store = Store(Path(beside), self._runner, self._pacing.readers if self._pacing else None)
            fetched = self._fetch_into(store, session, remote)
            store.move_to(self._directory)
        self._store = store
        return fetched

    def _fetch_into(self, store: Store, session: _Session, remote: Remote) -> _Fetched:
        revision = session.revision
        if _is_given(partial(remote.fetch, store, revision or session.names[0], session.blobs), revision):
            tip = store.tip()
            # UNKNOWN, since damage to a clone that was kept looks the same.
            sha = store.resolve(TIP, _not_a_commit(revision, Cause.UNKNOWN)) if revision else tip
            return _Fetched(sha, tip)
        if len(revision) < 40:  # No server expands an abbreviated id.
            with self._history(store, remote, Blobs.NONE) as history:
                sha = history.resolve(revision, _not_a_commit(revision))
            if _is_given(partial(remote.fetch, store, sha, session.blobs), sha):
                return _Fetched(sha, "")
        # Old servers give out only the tips of refs.
        with self._history(store, remote, Blobs.ALL) as history:
            sha = history.resolve(revision, _not_a_commit(revision))
            Remote(self._runner, str(history.directory), Environment()).fetch(store, sha)
        return _Fetched(sha, "")

    @contextmanager
    def _history(self, beside: Store, remote: Remote, blobs: Blobs) -> Iterator[Store]:
        with TemporaryDirectory(dir=beside.directory, ignore_cleanup_errors=True) as directory:
            remote.fetch_history(history := Store(Path(directory), self._runner), blobs)
            yield history

    def _app_token(self, session: _Session, address: Address) -> bytes:
        # The wall clock, since a token also ages while the machine sleeps.
        if time.time() >= session.token_expiry:
            timeout = min(self._runner.timeout, _TOKEN_TIMEOUT)
            ask = partial(githubapp.installation_token, session.access, address, timeout)
            session.token, session.token_expiry = self._runner.call(ask), time.time() + githubapp.TOKEN_REUSE
        return session.token


def _fetching(access: Access) -> AbstractContextManager[None]:
    return trying_to(f"fetch {printable(redact(access.url))}")


def _is_current(last: _Fetched, session: _Session, remote: Remote, store: Store, expect_change: bool) -> bool:
    if len(session.revision) == 40 and _COMMIT_ID.fullmatch(session.revision):
        return True
    if expect_change and last.advertised:
        return False
    return remote.look_up(store, session.names) == last.advertised


def _is_given(fetch: Callable[[], None], revision: str) -> bool:
    """False if the server does not know the revision, which may yet be a commit of its history."""
    try:
        fetch()
    except FetchError as error:
        if error.cause not in (Cause.NO_REF, Cause.NO_COMMIT) or not _COMMIT_ID.fullmatch(revision):
            raise
        return False
    return True


def _with_history(remote: Remote, store: Store, branch: str, revision: str) -> str:
    """The commit's id."""
    names = ref_names(branch, revision)
    if not _is_given(
        partial(remote.fetch, store, revision or names[0], Blobs.NONE, is_shallow=False), revision
    ):
        remote.fetch_history(store, Blobs.NONE)
        return store.resolve(revision, _not_a_commit(revision))
    return store.resolve(TIP, _not_a_commit(revision or names[0]))


def _not_a_commit(revision: str, cause: Cause | None = None) -> FetchError:
    return FetchError(
        f"the revision {revision} does not name exactly one commit of the remote",
        "Check that it has been pushed, or give the full commit id.",
        cause,
    )


def local_commit(directory: Path, revision: str) -> Commit:
    """`revision`, in any of git's notations, of the checkout that holds `directory`, rooted there."""
    runner, environment = Runner(_TIMEOUT), Environment(personal=True)
    there = ("-C", str(directory.absolute()))
    ask = partial(runner.run, environment, *there, "rev-parse")

    def damaged(digest: str) -> FetchError:
        return FetchError(
            f"the checkout at {directory} cannot give the object {digest}", "Run `git fsck` there."
        )

    with trying_to(f"read {printable(revision)} of {directory}"):
        check_revision(revision)
        outside = FetchError("it is not in a git checkout", "Give a directory in a checkout, or a git URL.")
        if ask("--is-shallow-repository", otherwise=outside) == "true":
            unknown = FetchError(
                "the checkout is shallow and lacks that revision",
                "Fetch it first, as in `git fetch --depth 1 origin main:refs/remotes/origin/main`, "
                "or have CI check out the whole history (fetch-depth: 0 in GitHub Actions).",
            )
        else:
            unknown = FetchError(
                "the checkout has no such revision",
                "Check the name, or fetch it first. A remote's branch is written like origin/main.",
            )
        sha = ask("--verify", "--end-of-options", f"{revision}^{{commit}}", otherwise=unknown)
        absent = FetchError("that revision has no such directory", "Give a directory above it, with --path.")
        root = ask("--verify", f"{sha}:./", otherwise=absent)
        root = ask("--verify", f"{root}^{{tree}}", otherwise=absent)
    return Commit(sha, partial(runner.start, environment, *there), damaged, root)
