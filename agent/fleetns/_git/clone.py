"""Commits, from a remote through a disposable clone or from the user's own checkout."""

import re
import shutil
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fleetns._git import githubapp
from fleetns._git.access import Access
from fleetns._git.credentials import connect
from fleetns._git.failures import Cause, FetchError, system_failures, trying_to
from fleetns._git.history import check_revision, unrelated_histories
from fleetns._git.objects import Commit
from fleetns._git.process import Environment, Runner
from fleetns._git.remote import Remote, ref_names
from fleetns._git.store import TIP, Store
from fleetns._git.urls import Address, redact
from fleetns._model.text import printable

__all__ = ["Clone", "Commit", "local_commit"]

_TIMEOUT = 120
_COMMIT_ID = re.compile(r"[0-9a-fA-F]{4,40}")


class _Fetched(NamedTuple):
    commit: Commit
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
    token: bytes = field(default=b"", repr=False)
    token_expiry: float = 0


class Clone:
    """A shallow, bare cache of one remote. `directory` is its alone, and is deleted at will.

    Its replacement is built beside it, so the parent must be writable too.
    A commit stays readable until a later fetch succeeds, unless the clone is damaged or the disk is full.
    """

    def __init__(self, directory: Path, timeout: float = _TIMEOUT) -> None:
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
        with self._lock, trying_to(f"fetch {printable(redact(access.url))}"):
            self._runner.check()
            request, session = (access, ref_names(branch, revision), revision), self._session
            if not session or (session.access, session.names, session.revision) != request:
                session = self._session = _Session(*request)
            # A redirect is remembered only for as long as it works.
            redirected, session.url = session.url, ""
            try:
                with connect(access, partial(self._app_token, session)) as (url, environment):
                    remote = Remote(self._runner, redirected or url, environment)
                    session.last = self._update(session, remote, expect_change)
            except FetchError as error:
                if error.cause is Cause.REFUSED:
                    session.token_expiry = 0
                raise
            session.url = remote.url
            return session.last.commit

    def fetch_merge_base(self, access: Access, base: str, *, branch: str = "", revision: str = "") -> Commit:
        """The newest commit that `base` shares with what `fetch` would give. It takes the whole history."""
        session = _Session(access, [], "")
        with self._lock, trying_to(printable(f"find the merge base with {base} at {redact(access.url)}")):
            self._directory.mkdir(parents=True)
            store = Store(self._directory, self._runner)
            with connect(access, partial(self._app_token, session)) as (url, environment):
                remote = Remote(self._runner, url, environment)
                tips = [_with_history(remote, store, *each) for each in (("", base), (branch, revision))]
            git = partial(self._runner.run, store.inside(Environment()))
            return store.commit(git("merge-base", *tips, otherwise=unrelated_histories()))

    def abort(self) -> None:
        """Kills any running git, and makes every later call fail. Safe from any thread."""
        self._runner.abort()

    def _update(self, session: _Session, remote: Remote, expect_change: bool) -> _Fetched:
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
        self._directory.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._directory.parent, ignore_cleanup_errors=True) as beside:
            store = Store(Path(beside), self._runner)
            fetched = self._fetch_into(store, session, remote)
            store.move_to(self._directory)
        self._store = store
        return fetched

    def _fetch_into(self, store: Store, session: _Session, remote: Remote) -> _Fetched:
        revision = session.revision
        try:
            remote.fetch(store, revision or session.names[0])
        except FetchError as error:
            if error.cause not in (Cause.NO_REF, Cause.NO_COMMIT) or not _COMMIT_ID.fullmatch(revision):
                raise
        else:
            tip = store.tip()
            # UNKNOWN, since damage to a clone that was kept looks the same.
            sha = store.resolve(TIP, _not_a_commit(revision, Cause.UNKNOWN)) if revision else tip
            return _Fetched(store.commit(sha), tip)
        # No server expands an abbreviated id, and old ones give out only the tips of refs.
        with TemporaryDirectory(dir=store.directory, ignore_cleanup_errors=True) as history:
            whole = Store(Path(history), self._runner)
            remote.fetch_history(whole)
            sha = whole.resolve(revision, _not_a_commit(revision))
            Remote(self._runner, history, Environment()).fetch(store, sha)
        return _Fetched(store.commit(sha), "")

    def _app_token(self, session: _Session, address: Address) -> bytes:
        # The wall clock, since a token also ages while the machine sleeps.
        if time.time() >= session.token_expiry:
            ask = partial(githubapp.installation_token, session.access, address, self._runner.timeout)
            session.token, session.token_expiry = self._runner.call(ask), time.time() + githubapp.TOKEN_REUSE
        return session.token


def _is_current(last: _Fetched, session: _Session, remote: Remote, store: Store, expect_change: bool) -> bool:
    if len(session.revision) == 40 and _COMMIT_ID.fullmatch(session.revision):
        return True
    if expect_change and last.advertised:
        return False
    return remote.look_up(store, session.names) == last.advertised


def _with_history(remote: Remote, store: Store, branch: str, revision: str) -> str:
    """The commit's id."""
    names = ref_names(branch, revision)
    try:
        remote.fetch(store, revision or names[0], is_shallow=False)
    except FetchError as error:
        if error.cause not in (Cause.NO_REF, Cause.NO_COMMIT) or not _COMMIT_ID.fullmatch(revision):
            raise
        remote.fetch_history(store)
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
