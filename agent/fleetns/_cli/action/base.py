"""The base of the pull request that a job has checked out, fetched if the checkout lacks it."""

import os
from functools import partial
from pathlib import Path

from fleetns._git.failures import FetchError, trying_to
from fleetns._git.process import Environment, Runner
from fleetns._model.problems import usage

_TIMEOUT = 600


def base_of_pull_request(source: Path) -> str:
    branch = os.environ.get("GITHUB_BASE_REF")
    if not branch:
        raise usage("this job is not for a pull request", "Run it on pull_request, or give the input base.")
    git = partial(Runner(_TIMEOUT).run, Environment(personal=True), "-C", str(source.absolute()))
    fetch = partial(git, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    with trying_to(f"find the base of the pull request in {source}"):
        outside = FetchError("it is not in a git checkout", "Run actions/checkout first, and check source.")
        is_shallow = git("rev-parse", "--is-shallow-repository", otherwise=outside) == "true"
        head = git("rev-parse", "HEAD")
        # GitHub's trial merge. Its first parent is the base, also when the job is run again much later.
        is_merge = head == os.environ.get("GITHUB_SHA") and os.environ.get("GITHUB_REF", "").endswith(
            "/merge"
        )
        base = "HEAD^" if is_merge else f"refs/remotes/origin/{branch}"
        try:
            if is_merge and not git("log", "-1", "--format=%P"):
                fetch("--depth=2", "origin", head)
            elif is_shallow and not is_merge:
                fetch("--unshallow", "origin", f"+refs/heads/{branch}:{base}")
        except FetchError as error:
            remedy = "Give actions/checkout fetch-depth: 0, and nothing need be fetched here."
            raise FetchError(error.problems[0].message, remedy) from None
    return base
