"""Commits, from a remote through a disposable clone or from the user's own checkout."""

import re
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fleetns._git import githubapp
from fleetns._git.access import Access
from fleetns._git.credentials import connect
from fleetns._git.failures import Cause, FetchError, system_failed
from fleetns._git.objects import Commit, ObjectStore
from fleetns._git.process import Environment, Runner
from fleetns._git.remote import Remote, ref_names
from fleetns._git.store import HISTORY, TIP, Store
from fleetns._git.urls import Address, redact

__all__ = ["Clone", "Commit", "local_commit"]

_TIMEOUT = 120
_COMMIT_ID = re.compile(r"[0-9a-fA-F]{4,40}")


@dataclass(slots=True)
class _Session:
    """What has been learnt about one request. It is forgotten when the request changes."""

    access: Access
    branch: str
    revision: str
    commit: Commit | None = None
    advertised: str = ""
    """What the remote's ref pointed to: for an annotated tag the tag itself, for a commit id nothing."""
    url: str = ""
    token: bytes = field(default=b"", repr=False)
    token_expiry: float = 0


class Clone:
    """A shallow, bare cache of one remote. `directory` is its alone, and is deleted at will.

    A commit stays readable until the fetch after the one that replaced it, unless the clone is rebuilt.
    """

    def __init__(self, directory: Path, timeout: float = _TIMEOUT) -> None:
        self._runner = Runner(timeout)
        self._store = Store(directory, self._runner)
        self._lock = threading.Lock()
        self._session: _Session | None = None

    def fetch(
        self, access: Access, *, branch: str = "", revision: str = "", expect_change: bool = False
    ) -> Commit:
        """The commit that `revision`, else `branch`, else the remote's HEAD stands for.

        `expect_change` fetches at once, without first asking whether the ref has moved.
        """
        with self._lock:
            session = self._session
            if not session or (session.access, session.branch, session.revision) != (
                access,
                branch,
                revision,
            ):
                session = self._session = _Session(access, branch, revision)
            try:
                self._runner.check()
                return self._fetch_or_rebuild(session, expect_change)
            except (FetchError, OSError) as error:
                session.url = ""
                failure = system_failed(error) if isinstance(error, OSError) else error
                if failure.cause is Cause.REFUSED:
                    session.token_expiry = 0
                raise failure.during(f"fetch {_printable(redact(access.url))}") from None

    def abort(self) -> None:
        """Kills any running git, and makes every later call fail. Safe from any thread."""
        self._runner.abort()

    def _fetch_or_rebuild(self, session: _Session, expect_change: bool) -> Commit:
        names = ref_names(session.branch, session.revision)
        with connect(session.access, partial(self._app_token, session)) as (url, environment):
            remote = Remote(self._runner, session.url or url, self._store.inside(environment))
            if not (reused := self._store.open()):
                session.commit = None
            try:
                return self._update(session, remote, names, expect_change)
            except FetchError as error:
                # A remote's failure must not cost the last good commit, so only our own are retried.
                ours = error.cause is Cause.DISK_FULL or (
                    error.cause is Cause.UNKNOWN and not self._store.is_sound()
                )
                if not (reused and ours):
                    raise
            session.commit = None
            self._store.discard()
            self._store.open()
            return self._update(session, remote, names, expect_change)

    def _update(self, session: _Session, remote: Remote, names: list[str], expect_change: bool) -> Commit:
        try:
            if session.commit and self._is_current(session, remote, names, expect_change):
                self._store.trim(idle=True)
            else:
                self._store.sweep()
                self._store.trim(idle=False)
                if session.revision:
                    sha, session.advertised = self._fetch_revision(remote, session.revision)
                else:
                    remote.fetch(names[0], TIP)
                    sha = session.advertised = self._store.tip()
                session.commit = self._store.commit(sha)
        except FetchError:
            self._store.sweep()
            raise
        session.url = remote.url
        return session.commit

    def _is_current(self, session: _Session, remote: Remote, names: list[str], expect_change: bool) -> bool:
        if _is_full_commit_id(session.revision):
            return True
        if expect_change and session.advertised:
            return False
        return remote.look_up(names) == session.advertised

    def _fetch_revision(self, remote: Remote, revision: str) -> tuple[str, str]:
        try:
            remote.fetch(revision, TIP)
        except FetchError as error:
            if error.cause not in (Cause.NO_REF, Cause.NO_COMMIT) or not _COMMIT_ID.fullmatch(revision):
                raise
        else:
            return self._resolve(TIP, revision), self._store.tip()
        # No server expands an abbreviated id, and old ones give out only the tips of refs.
        remote.fetch_history(HISTORY)
        sha = self._resolve(revision, revision)
        self._store.keep_only(sha)
        return sha, ""

    def _resolve(self, name: str, revision: str) -> str:
        try:
            return self._store.git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").strip()
        except FetchError as error:
            if error.cause is not Cause.UNKNOWN:
                raise
            raise FetchError(
                f"the revision {revision} does not name exactly one commit of the remote",
                "Check that it has been pushed, or give the full commit id.",
                error.cause,
            ) from None

    def _app_token(self, session: _Session, address: Address) -> bytes:
        # The wall clock, since a token also ages while the machine sleeps.
        if time.time() >= session.token_expiry:
            ask = partial(githubapp.installation_token, session.access, address, self._runner.timeout)
            session.token, session.token_expiry = self._runner.call(ask), time.time() + githubapp.TOKEN_REUSE
        return session.token


def local_commit(directory: Path, revision: str) -> Commit:
    """`revision`, in any of git's notations, of the checkout that holds `directory`, rooted there."""
    runner, environment = Runner(_TIMEOUT), Environment(personal=True)
    there = ("-C", str(directory.absolute()))

    def ask(*arguments: str, otherwise: FetchError) -> str:
        try:
            return runner.run(environment, *there, "rev-parse", *arguments).strip()
        except FetchError as error:
            raise (otherwise if error.cause is Cause.UNKNOWN else error) from None

    def damaged(digest: str) -> FetchError:
        return FetchError(
            f"the checkout at {directory} cannot give the object {digest}", "Run `git fsck` there."
        )

    try:
        if not revision or revision.startswith(("-", "^")) or not revision.isprintable():
            raise FetchError("that is not a valid revision", "Give a branch, a tag or a commit id.")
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
    except (FetchError, OSError) as error:
        failure = system_failed(error) if isinstance(error, OSError) else error
        raise failure.during(f"read {_printable(revision)} of {directory}") from None
    return Commit(
        sha, ObjectStore(partial(runner.start, environment, *there, "cat-file", "--batch"), damaged), root
    )


def _is_full_commit_id(revision: str) -> bool:
    return len(revision) == 40 and _COMMIT_ID.fullmatch(revision) is not None


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
