"""The questions put to a remote, and the one kind of redirect that credentials may follow."""

import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from urllib.parse import urljoin

from fleetns._git.failures import FILTER_IGNORED, Cause, FetchError
from fleetns._git.process import Environment, Runner
from fleetns._git.store import TIP, Store
from fleetns._git.urls import parse

_FETCH = (
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-prune",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
    "--no-auto-maintenance",
)
_NAME = "fleetns"
_SMALL_REPO_BYTES = 2 << 20
_LOCATION = re.compile(r"Recv header: location: (\S+)/info/refs\?service=git-upload-pack", re.IGNORECASE)
_MAX_REDIRECTS = 3
# The rules of git-check-ref-format, and nothing that begins like an option or a forced refspec.
_NOT_IN_A_REF = re.compile(r"[ ~^:?*\[\\]|\.\.|@\{|//|^[-+/.]|/\.|[/.]$|\.lock(/|$)|^@$")


class Blobs(Enum):
    """Which files come with a commit, if the server lets us choose."""

    ALL = ""
    SMALL = "blob:limit=256k"
    NONE = "blob:none"


class LargeRepoError(Exception):
    """Its small files alone are too much to take unasked."""


def ref_names(branch: str, revision: str) -> list[str]:
    """The refs that may be meant, in git's and Fleet's order: a tag before a branch."""
    name = revision or branch
    if _NOT_IN_A_REF.search(name) or not name.isprintable() or len(name) > 255:
        raise FetchError(
            f"{name[:255]!r} is not a valid {'revision' if revision else 'branch'}",
            "Give the plain name of a branch, or as the revision a tag or a commit id.",
        )
    if name in ("", "HEAD"):
        return ["HEAD"]
    if not revision:
        return [f"refs/heads/{branch.removeprefix('refs/heads/')}"]
    return (
        [name] if name.startswith("refs/") else [f"refs/{place}{name}" for place in ("", "tags/", "heads/")]
    )


class Remote:
    def __init__(self, runner: Runner, url: str, environment: Environment) -> None:
        self.url = url
        """Changes when the server redirects within its own origin."""
        self._runner = runner
        self._environment = environment

    def look_up(self, store: Store, names: list[str]) -> str:
        """The object id of the first of these refs that exists, or nothing."""
        # These flags make the server itself leave out the rest, such as a ref for each pull request.
        kinds = [
            kind for kind in ("heads", "tags") if any(name.startswith(f"refs/{kind}/") for name in names)
        ]
        listing = self._run(store, ["ls-remote", *(f"--{kind}" for kind in kinds)], names)
        found = {name: digest for digest, _, name in (line.partition("\t") for line in listing.splitlines())}
        return next((found[name] for name in names if name in found), "")

    def fetch(self, store: Store, name: str, blobs: Blobs = Blobs.ALL, *, is_shallow: bool = True) -> None:
        def watch(messages: bytearray) -> None:
            if FILTER_IGNORED.encode() not in messages and store.arriving() > _SMALL_REPO_BYTES:
                raise LargeRepoError

        command = [*_FETCH, "--depth=1" if is_shallow else "--update-shallow"]
        self._run(store, command, [f"+{name}:{TIP}"], blobs, watch=watch if blobs is Blobs.SMALL else None)

    def fetch_blobs(self, store: Store, digests: Iterable[str]) -> None:
        # Told of our commits, the server would take their files to be here already.
        config = {"fetch.negotiationAlgorithm": "noop"}
        given = "".join(f"{digest}\n" for digest in digests)
        self._run(store, [*_FETCH, "--stdin"], [], Blobs.NONE, config=config, given=given)

    def fetch_history(self, store: Store, blobs: Blobs) -> None:
        refspecs = [f"+refs/{kind}/*:refs/history/{kind}/*" for kind in ("heads", "tags")]
        self._run(store, [*_FETCH, "--update-shallow"], refspecs, blobs)

    def _run(
        self,
        store: Store,
        command: list[str],
        refs: list[str],
        blobs: Blobs = Blobs.ALL,
        *,
        config: Mapping[str, str] | None = None,
        given: str = "",
        watch: Callable[[bytearray], None] | None = None,
    ) -> str:
        # Otherwise git fetches whatever it finds missing, and from a shallow remote it does so without end.
        environment = store.inside(self._environment).plus(GIT_NO_LAZY_FETCH="1").configured(config or {})
        redirects = 0
        while True:
            # Only this git is told who has the rest, so one that reads never fetches a file by itself.
            promisor = {"url": self.url, "promisor": "true", "partialCloneFilter": blobs.value}
            remote = {f"remote.{_NAME}.{key}": value for key, value in promisor.items() if blobs.value}
            where = [f"--filter={blobs.value}", "--", _NAME] if remote else ["--", self.url]
            try:
                return self._runner.run(
                    environment.configured(remote), *command, *where, *refs, given=given, watch=watch
                )
            except FetchError as error:
                redirects += 1
                may_follow = error.cause is Cause.REDIRECT and redirects <= _MAX_REDIRECTS
                if not (may_follow and self._follow(environment)):
                    raise

    def _follow(self, environment: Environment) -> bool:
        """GitLab redirects to add `.git`, and GitHub after a rename. git tells where only in its trace."""
        traced = environment.plus(GIT_TRACE_CURL="1", GIT_TRACE_CURL_NO_DATA="1")
        with self._runner.start(traced, "ls-remote", "--", self.url, "HEAD") as process:
            if not (location := _LOCATION.search(process.finish().stderr)):
                return False
        try:
            old, new = parse(self.url), parse(urljoin(f"{self.url.rstrip('/')}/info/refs", location[1]))
        except ValueError:
            return False
        if not old or not new or new.origin != old.origin:
            return False
        self.url = old.origin + new.path
        return True
