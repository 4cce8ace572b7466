"""The bare repository behind a `Clone`. It is never repaired or tidied, only replaced."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from fleetns._git.failures import Cause, FetchError
from fleetns._git.objects import Commit
from fleetns._git.process import Environment, Process, Runner

TIP = "refs/fleetns/tip"

_MOST_PACKS = 64
_SPARE_BYTES = 2 << 20

_CONFIG = """\
[core]
repositoryformatversion = 0
bare = true
hooksPath = /dev/null
logAllRefUpdates = false
fsync = none  # Every object is checked when it is read.
bigFileThreshold = 4m  # These three bound git's memory, which counts against the pod's.
deltaBaseCacheLimit = 16m
packedGitLimit = 32m
[pack]
threads = 1
[fetch]
unpackLimit = 1  # One pack a fetch, in place of thousands of files.
writeCommitGraph = false
"""


class Store:
    def __init__(
        self, directory: Path, runner: Runner, readers: AbstractContextManager[object] | None = None
    ) -> None:
        """Makes a repository of an empty directory. `git init` would cost a process and copy templates."""
        self.directory = directory
        self._runner = runner
        self._readers = readers or nullcontext()
        self._damaged = False
        self._first_size, self._first_tip = 0, ""
        for name in ("objects", "refs"):
            (directory / name).mkdir()
        (directory / "config").write_text(_CONFIG)
        (directory / "HEAD").write_text("ref: refs/heads/unused\n")

    def inside(self, environment: Environment) -> Environment:
        return environment.plus(GIT_DIR=str(self.directory))

    def resolve(self, name: str, otherwise: FetchError) -> str:
        question = ("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return self._runner.run(self.inside(Environment()), *question, otherwise=otherwise)

    def commit(self, sha: str, fetch_blobs: Callable[[Collection[str]], None] | None = None) -> Commit:
        return Commit(sha, self._start, self._note_damage, fetch_blobs=fetch_blobs)

    def tip(self) -> str:
        return (self.directory / TIP).read_text(errors="replace").strip()

    def move_to(self, directory: Path) -> None:
        """Takes the place of whatever is there, once the first commit has been fetched."""
        shutil.rmtree(directory, ignore_errors=True)
        self.directory = self.directory.rename(directory)
        self._first_size, self._first_tip = sum(self._pack_sizes()), self.tip()

    def arriving(self) -> int:
        """The bytes that a running fetch has received."""
        return sum(self._pack_sizes("tmp_"))

    @contextmanager
    def completing(self) -> Iterator[None]:
        """Files that the first commit lacked are no growth: a new clone would need them too."""
        before = sum(self._pack_sizes())
        try:
            yield
        except FetchError as error:
            # The next poll finds the same commit and fetches nothing, so only this can tidy up.
            self._damaged |= error.cause is Cause.UNKNOWN
            for file in self.directory.glob("objects/pack/tmp_*"):
                file.unlink(missing_ok=True)
            raise
        if self.tip() == self._first_tip:
            self._first_size += sum(self._pack_sizes()) - before

    def is_usable(self) -> bool:
        return not self._damaged and (self.directory / TIP).exists()

    def is_overgrown(self) -> bool:
        sizes = self._pack_sizes()
        return len(sizes) >= _MOST_PACKS or sum(sizes) > 1.25 * self._first_size + _SPARE_BYTES

    @contextmanager
    def _start(self, *arguments: str) -> Iterator[Process]:
        with self._readers, self._runner.start(self.inside(Environment()), *arguments) as process:
            yield process

    def _note_damage(self, digest: str) -> FetchError:
        self._damaged = True
        return FetchError(
            f"the cached clone is damaged: the object {digest} cannot be read",
            "The next fetch rebuilds it. If this recurs, check the scratch volume.",
        )

    def _pack_sizes(self, prefix: str = "") -> list[int]:
        # What a broken fetch has left behind counts too.
        sizes = []
        with suppress(FileNotFoundError), os.scandir(self.directory / "objects/pack") as files:
            for file in files:
                if file.name.startswith(prefix) and not file.name.endswith((".idx", ".rev", ".promisor")):
                    with suppress(FileNotFoundError):  # A running git renames them.
                        sizes.append(file.stat().st_size)
        return sizes
