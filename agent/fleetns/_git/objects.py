"""Reads a commit's files straight from git's objects, with no checkout."""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field

from fleetns._git.failures import FetchError
from fleetns._git.foresight import Foresight
from fleetns._git.process import Process
from fleetns._model.tree import Entry, Kind, Tree
from fleetns._model.unreadable import too_large, unreadable

_LISTING_LIMIT = 16 << 20
_COMMIT_LIMIT = 16 << 20
_LINK_LIMIT = 4096
_KINDS = {0o04: Kind.DIRECTORY, 0o10: Kind.FILE, 0o12: Kind.SYMLINK, 0o16: Kind.SUBMODULE}
_HEADER = re.compile(rb"[0-9a-f]+ (\w+) (\d+)\n")


@dataclass(frozen=True, slots=True)
class Commit:
    sha: str
    start: Callable[..., AbstractContextManager[Process]] = field(repr=False, compare=False)
    """Starts git in its repository, with these arguments."""
    damaged: Callable[[str], FetchError] = field(repr=False, compare=False)
    """Takes note that the object with this id is unusable, and gives the error to raise."""
    root: str = field(default="", repr=False)
    """The id of the directory that stands for the root, if that is not the commit's own."""
    fetch_blobs: Callable[[Collection[str]], None] | None = field(default=None, repr=False, compare=False)
    """Gets the files with these ids, if the repository may lack some."""

    @contextmanager
    def tree(self) -> Iterator[Tree]:
        """The commit's files, for one thread and until the block ends.

        A failure that is not the commit's own fault is raised again at the end, since readers pass over
        what they cannot read. So a block that ends well has seen what any other would see.
        """
        with closing(_CommitTree(self)) as tree:
            yield tree
            if tree.failure:
                raise tree.failure


class _AbsentError(Exception):
    """A file was left on the server."""


class _CommitTree:
    """GitPython's reader knows only SHA-1, and needs a second git to refuse a large object unread."""

    def __init__(self, commit: Commit) -> None:
        self._commit = commit
        self._entry = re.compile(rb"([0-7]{5,6}) ([^\0]*)\0(.{%d})" % (len(commit.sha) // 2), re.DOTALL)
        self._hash = hashlib.sha1 if len(commit.sha) == 40 else hashlib.sha256
        self._listings: dict[str, Mapping[str, Entry]] = {}
        self._cleanup = ExitStack()
        self._process: Process | None = None
        self._closed = False
        self._foresight = Foresight()
        self.failure: FetchError | None = None

    def entries(self, directory: str) -> Mapping[str, Entry]:
        if directory not in self._listings:
            digest = self._root_digest() if directory == "." else self._digest(directory, Kind.DIRECTORY)
            self._listings[directory] = self._parse(directory, self._load(digest, directory, _LISTING_LIMIT))
        return self._listings[directory]

    def read(self, path: str, limit: int) -> bytes:
        return self._blob(path, Kind.FILE, limit)

    def link_target(self, path: str) -> str:
        return os.fsdecode(self._blob(path, Kind.SYMLINK, _LINK_LIMIT))

    def close(self) -> None:
        self._closed = True
        self._end_git()

    def _blob(self, path: str, kind: Kind, limit: int) -> bytes:
        digest = self._digest(path, kind)
        with suppress(_AbsentError):
            return self._load(digest, path, limit, may_be_absent=bool(self._commit.fetch_blobs))
        self._fetch({digest, *self._foresight.wanted_with(path, self, self._listings)})
        return self._load(digest, path, limit)

    def _fetch(self, digests: set[str]) -> None:
        assert self._commit.fetch_blobs
        self._end_git()  # It would keep another repo's reader waiting for as long as the server takes.
        with self._noting_failure():
            with self._commit.start("cat-file", "--batch-check") as git:
                absent = [each for each in sorted(digests) if not _HEADER.fullmatch(git.ask(each))]
            if absent:
                self._commit.fetch_blobs(absent)

    def _end_git(self) -> None:
        self._process = None
        self._cleanup.close()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        if self.failure:
            raise self.failure.with_traceback(None)
        try:
            yield
        except FetchError as error:
            self.failure = error
            raise

    def _root_digest(self) -> str:
        if self._commit.root:
            return self._commit.root
        content = self._load(self._commit.sha, ".", _COMMIT_LIMIT)
        if not (match := re.match(rb"tree ([0-9a-f]+)\n", content)):
            raise unreadable(".", f"{self._commit.sha} is not a commit")
        return match[1].decode()

    def _digest(self, path: str, kind: Kind) -> str:
        parent, name = posixpath.split(path)
        entry = self.entries(parent.strip("/") or ".").get(name)
        if not entry or entry.kind is not kind or not entry.digest:
            raise unreadable(path, f"the commit has no such {kind.value}")
        return entry.digest

    def _parse(self, directory: str, content: bytes) -> Mapping[str, Entry]:
        entries: dict[str, Entry] = {}
        position = 0
        while match := self._entry.match(content, position):
            name, kind = os.fsdecode(match[2]), _KINDS.get(int(match[1], 8) >> 12)
            if not kind or name in entries or name in ("", ".", "..") or "/" in name:
                break
            entries[name] = Entry(kind, match[3].hex())
            position = match.end()
        if position < len(content):
            raise unreadable(
                directory, "git's listing of it is malformed", "Run `git fsck` on the repository."
            )
        entries.pop(".git", None)
        return dict(sorted(entries.items()))

    def _load(self, digest: str, path: str, limit: int, *, may_be_absent: bool = False) -> bytes:
        if self._closed:
            raise unreadable(path, "the commit's tree has been closed")
        with self._noting_failure():
            try:
                if not self._process:
                    self._process = self._cleanup.enter_context(self._commit.start("cat-file", "--batch"))
                answer = self._process.ask(digest)
                if not (may_be_absent and answer.endswith(b" missing\n")):
                    return self._receive(self._process, answer, digest, path, limit)
            except BaseException:
                self._process = None
                with self._cleanup:  # Ends git: the rest of this answer must not be taken for the next.
                    raise
        raise _AbsentError

    def _receive(self, process: Process, answer: bytes, digest: str, path: str, limit: int) -> bytes:
        if not (header := _HEADER.fullmatch(answer)):
            raise self._commit.damaged(digest)
        size = int(header[2])
        if size > limit:
            raise too_large(path, limit)
        content = process.read(size + 1)[:size]
        # git does not check what it reads back, and a wrong listing would look like deleted bundles.
        actual = self._hash(b"%s %d\0%s" % (header[1], size, content), usedforsecurity=False)
        if actual.hexdigest() != digest:
            raise self._commit.damaged(digest)
        return content
