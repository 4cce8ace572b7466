"""Where a branch of the user's own checkout began."""

import re
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fleetns._git.failures import FetchError, trying_to
from fleetns._git.process import Environment, Runner
from fleetns._model.text import printable

_TIMEOUT = 120


def checkout_root(directory: Path) -> Path | None:
    """With symlinks resolved. None outside a checkout."""
    here = directory.resolve()
    return next((each for each in (here, *here.parents) if (each / ".git").exists()), None)


def check_revision(revision: str) -> None:
    if not revision or revision.startswith(("-", "^")) or not revision.isprintable():
        raise FetchError("that is not a valid revision", "Give a branch, a tag or a commit id.")


def unrelated_histories() -> FetchError:
    return FetchError("they have no commit in common", "Give the branch that this one was made from.")


def merge_base(directory: Path, base: str, head: str) -> str:
    """The id of the newest commit that both revisions have."""
    git = partial(Runner(_TIMEOUT).run, Environment(personal=True), "-C", str(directory.absolute()))

    def resolve(revision: str, otherwise: FetchError) -> str:
        check_revision(revision)
        return git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", otherwise=otherwise)

    with trying_to(f"find the merge base of {printable(base)} and {printable(head)} in {directory}"):
        outside = FetchError("it is not in a git checkout", "Give a directory in a checkout, or a git URL.")
        is_shallow = git("rev-parse", "--is-shallow-repository", otherwise=outside) == "true"
        remedy = "Check the name, or fetch it first. A remote's branch is written like origin/main."
        theirs = ours = FetchError("the checkout has no such revision", remedy)
        apart = unrelated_histories()
        if is_shallow:
            theirs = apart = _too_shallow(base, git)
        tips = resolve(base, theirs), resolve(head, ours)
        found = git("merge-base", *tips, otherwise=apart)
        # Where the history since then is cut short, a newer common commit may lie behind the cut.
        if is_shallow and found not in tips and git("rev-list", "-1", "--max-parents=0", *tips, f"^{found}"):
            raise apart
    return found


def is_sparse(directory: Path) -> bool:
    """Whether the working tree leaves out some of the files. If so, it must have no edits."""
    git = partial(Runner(_TIMEOUT).run, Environment(personal=True), "-C", str(directory.absolute()))
    if not (root := checkout_root(directory)):
        return False
    with trying_to(f"read the checkout at {root}"):
        if git("config", "--type=bool", "--default=false", "core.sparseCheckout") == "false":
            return False
        if git("status", "--porcelain", "--untracked-files=no"):
            raise FetchError(
                "it is sparse, and has edits", "Commit them, or run `git sparse-checkout disable`."
            )
    return True


def _too_shallow(base: str, git: Callable[..., str]) -> FetchError:
    """A shallow clone usually has one branch only, so the command fetches the base too."""
    name, remotes = re.split("[~^]", base)[0].removeprefix("refs/remotes/"), git("remote").split()
    remote, _, branch = name.partition("/")
    if remote in remotes and branch:
        refspecs = [f"+refs/heads/{branch}:refs/remotes/{name}"]
    else:
        remote = remotes[0] if remotes and "origin" not in remotes else "origin"
        if re.fullmatch("[0-9a-f]{40,64}", name):
            refspecs = [name]
        elif re.fullmatch("[0-9a-f]{7,}|HEAD|@", name) or git("branch", "--list", "--", name):
            refspecs = []
        else:
            refspecs = ["tag", name] if re.match(r"v?\d+(\.|$)", name) else [f"{name}:{name}"]
    command = shlex.join(["git", "fetch", "--unshallow", remote, *refspecs])
    return FetchError(
        "the checkout is shallow, and lacks that part of the history",
        f"Run `{command}`, or have CI check out all of it (fetch-depth: 0 in GitHub Actions, "
        "GIT_DEPTH: 0 in GitLab CI).",
    )
