"""What two revisions of one repository cannot show."""

from collections.abc import Iterator, Sequence

from fleetns._config.configuration import Configuration, identity
from fleetns._config.fleet import GitRepo
from fleetns._config.syntax import listed
from fleetns._git.urls import parse, redact
from fleetns._model.pins import Pin
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._plan.forecast import is_glob


def in_remotes(old: Configuration, new: Configuration, name: str | None) -> Iterator[Problem]:
    """For the GitRepos that SOURCE stands in for."""
    earlier = {identity(each): each for each in old.repos}
    repos = [each for each in new.repos if name in (None, each.metadata.name)]
    for repo in repos:
        if _followed(earlier.get(identity(repo), repo)) != _followed(repo):
            message = "it now follows another repo, branch or revision, whose files are not read"
            yield Problem(message=message, reason=Reason.NOT_CHECKED, repo=repo.metadata.name)
    if len(remotes := {_remote(each) for each in repos}) > 1:
        message = f"SOURCE stands in for GitRepos of {len(remotes)} remotes: {listed(sorted(remotes))}"
        remedy = "Give only the GitRepos of this repository, or pick one with --name."
        yield Problem(message=message, remedy=remedy, reason=Reason.NOT_CHECKED)


def in_pins(old: Configuration, new: Configuration) -> Iterator[Problem]:
    was, now = _globbed(old.pins), _globbed(new.pins)
    if new.has_settings and (globs := sorted({glob for glob, _ in was ^ now})):
        message = f"the pins of {listed(globs)} have changed, and show only in namespaces that bundles label"
        yield Problem(message=message, reason=Reason.NOT_CHECKED)


def in_readings(old: Reading, new: Reading) -> Iterator[Problem]:
    yield from (each for each in new.warnings if each.reason == Reason.SUBMODULE)
    if not new.errors and any(each.bundle is None for each in old.errors):
        message = "it has errors at the base revision, so its keys may show as new"
        yield Problem(message=message, reason=Reason.BASE_BROKEN, repo=new.repo)
    resumed = (new.declaration_of(each.name) for each in old.bundles if each.paused)
    if names := [each.name for each in resumed if each and each.origins and not each.paused]:
        message = f"what has waited for the pause of {listed(names)} to end is not shown"
        yield Problem(message=message, reason=Reason.NOT_CHECKED, repo=new.repo)


def _followed(repo: GitRepo) -> tuple[str, str]:
    return _remote(repo), repo.spec.branch or repo.spec.revision or "master"


def _remote(repo: GitRepo) -> str:
    """The same over SSH and HTTPS, and without credentials."""
    url = redact(repo.spec.repo)
    address = parse(url)
    return (f"{address.host}/{address.path.strip('/')}" if address else url).lower().removesuffix(".git")


def _globbed(pins: Sequence[Pin]) -> set[tuple[str, tuple[str, str]]]:
    return {
        (glob, label)
        for pin in pins
        for glob in filter(is_glob, pin.namespaces)
        for label in pin.labels.items()
    }
