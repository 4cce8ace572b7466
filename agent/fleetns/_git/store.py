"""The bare repository behind a `Clone`: creating it, keeping it small, and throwing it away."""

import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from fleetns._git.failures import Cause, FetchError
from fleetns._git.objects import Commit, ObjectStore
from fleetns._git.process import Environment, Runner

TIP = "refs/fleetns/tip"
HISTORY = "refs/history"

_PACKS_WHEN_IDLE = 16
_PACKS_AT_MOST = 64
_SPARE_BYTES = 8 << 20

_CONFIG = [
    ("core.hooksPath", "/dev/null"),
    ("core.logAllRefUpdates", "false"),
    ("core.fsync", "none"),  # Every object is checked when it is read.
    ("core.bigFileThreshold", "4m"),  # These three bound git's memory, which counts against the pod's.
    ("core.deltaBaseCacheLimit", "16m"),
    ("core.packedGitLimit", "32m"),
    ("pack.threads", "1"),
    ("fetch.unpackLimit", "1"),  # One pack a fetch, in place of thousands of files.
    ("fetch.writeCommitGraph", "false"),
]


class Store:
    def __init__(self, directory: Path, runner: Runner) -> None:
        self._directory = directory.absolute()
        self._runner = runner
        self._opened = False
        self._damaged = False
        self._objects = ObjectStore(
            partial(runner.start, self.inside(Environment()), "cat-file", "--batch"), self._note_damage
        )

    def inside(self, environment: Environment) -> Environment:
        return replace(environment, config=[*environment.config, *_CONFIG]).plus(GIT_DIR=str(self._directory))

    def git(self, *arguments: str) -> str:
        return self._runner.run(self.inside(Environment()), *arguments)

    def commit(self, sha: str) -> Commit:
        return Commit(sha, self._objects)

    def tip(self) -> str:
        return (self._directory / TIP).read_text(errors="replace").strip()

    def open(self) -> bool:
        """Makes the repository usable, and says whether it still has what was last fetched."""
        # What an earlier process left is checked once: it may have died in the middle of a write.
        inherited, self._opened = not self._opened, True
        present = not self._damaged and (self._directory / TIP).exists() and self._pack_sizes()
        if present and (not inherited or self.is_sound()):
            return True
        self.discard()
        # Three entries make a repository; `git init` would cost a process and copy templates.
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("objects", "refs"):
            (self._directory / name).mkdir()
        (self._directory / "config").write_text("[core]\nrepositoryformatversion = 0\nbare = true\n")
        (self._directory / "HEAD").write_text("ref: refs/heads/unused\n")
        self._damaged = False
        return False

    def discard(self) -> None:
        self._damaged = True
        with suppress(FileNotFoundError):
            shutil.rmtree(self._directory)

    def is_sound(self) -> bool:
        try:
            # fsck also judges style, such as an author line with no address. That is not damage.
            self.git("rev-list", "--quiet", "--verify-objects", "--all")
        except FetchError as error:
            if error.cause is None:
                raise
            return False
        return True

    def sweep(self) -> None:
        """Removes what a git that failed or was killed leaves behind."""
        for pattern in (
            "*.lock",
            "shallow_*",
            "refs/**/*.lock",
            "objects/pack/*tmp[-_]*",
            "objects/pack/*.keep",
        ):
            for leftover in self._directory.glob(pattern):
                leftover.unlink(missing_ok=True)
        shutil.rmtree(self._directory / HISTORY, ignore_errors=True)

    def keep_only(self, sha: str) -> None:
        """Cuts a full history down to one commit."""
        self.git("update-ref", TIP, sha)
        self.sweep()
        (self._directory / "shallow").write_text(f"{sha}\n")
        self._compact()

    def trim(self, *, idle: bool) -> None:
        """Drops all but the last commit once enough has piled up: sooner when no push is waiting."""
        sizes = self._pack_sizes()
        too_many = len(sizes) > (_PACKS_WHEN_IDLE if idle else _PACKS_AT_MOST)
        if too_many or sum(sizes) > 2 * max(sizes, default=0) + _SPARE_BYTES:
            self._compact()

    def _compact(self) -> None:
        try:
            self.git("repack", "-a", "-d", "-q", "-n", "--window=0", "--no-write-bitmap-index")
            self.git("prune", "--expire=now")
        except FetchError as error:
            # Where repacking keeps failing, only a new clone stops the growth.
            self._damaged = error.cause is Cause.UNKNOWN
            raise

    def _pack_sizes(self) -> list[int]:
        return [pack.stat().st_size for pack in self._directory.glob("objects/pack/pack-*.pack")]

    def _note_damage(self, digest: str) -> FetchError:
        self._damaged = True
        return FetchError(
            f"the cached clone is damaged: the object {digest} cannot be read",
            "The next fetch rebuilds it. If this recurs, check the scratch volume.",
        )
