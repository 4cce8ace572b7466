"""What two revisions of one repository cannot show."""

from collections.abc import Iterator, Sequence, Set

from fleetns._config.configuration import Configuration, identity
from fleetns._config.fleet import GitRepo
from fleetns._config.syntax import listed
from fleetns._git.urls import parse, redact
from fleetns._model.globs import covers
from fleetns._model.pins import Pin
from fleetns._model.problems import Problem
from fleetns._model.readings import ManifestKey, Reading
from fleetns._model.reasons import Reason
from fleetns._plan.forecast import is_glob
from fleetns._plan.live import is_pod_security
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LABELS, strictness
from fleetns._podsecurity.policy import PodSecurity

PATHS_REMEDY = "A --path goes by how a GitRepo reaches a bundle, and not by where a symlink leads."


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
    if names := sorted({each.bundle for each in old.holds if each.bundle} - {h.bundle for h in new.holds}):
        message = f"the prunes that a misspelt field has held back in {listed(names)} are not shown"
        yield Problem(message=message, reason=Reason.NOT_CHECKED, repo=new.repo)


def in_floor(old: PodSecurity, new: PodSecurity) -> Iterator[Problem]:
    floors = (ENFORCE, old.floor, new.floor), (ENFORCE_VERSION, old.floor_version, new.floor_version)
    is_lower = any(
        was and (not now or strictness(key, now) < strictness(key, was)) for key, was, now in floors
    )
    has_floor = old.floor or old.floor_version
    if is_lower or (has_floor and set(new.floor_exemptions) - set(old.floor_exemptions)):
        message = "the floor is lower, or exempts more namespaces, so bundles may take levels lower"
        yield Problem(message=message, reason=Reason.UNCHECKED_WEAKENING)


def in_manifests(old: Reading, new: Reading, policy: PodSecurity) -> Iterator[Problem]:
    """Levels that Helm sets, from a bundle's Namespace manifest."""
    for name, keys in () if old.manifests == new.manifests else old.manifests.items():
        was, now = (_levels(each.manifests.get(name, ())) for each in (old, new))
        declared = {key for each in new.by_namespace.get(name, ()) for key in each.labels}
        # A manifest that goes with its bundle takes the namespace along.
        remains = name in new.manifests or any(new.declaration_of(each.bundle) for each in keys)
        for label in sorted({*was, *now} - declared) if remains else ():
            before, after = (
                policy.effective(label, {k: v.value or "" for k, v in each.items()}) for each in (was, now)
            )
            if before != after:
                is_weaker = strictness(label, after) < strictness(label, before)
                file, _, line = (now.get(label) or was[label]).place.rpartition(":")
                yield Problem(
                    message=f"a Namespace manifest takes {label} from {before} to {after}",
                    reason=Reason.UNCHECKED_WEAKENING if is_weaker else Reason.NOT_CHECKED,
                    namespace=name,
                    file=file,
                    line=int(line) if label in now else None,
                )


def in_paths(paths: Sequence[str], bundles: Set[str]) -> Iterator[Problem]:
    """`bundles` has the path of each one that was read."""
    if unmatched := [each for each in paths if not any(covers([each], path) for path in bundles)]:
        message = f"--path {listed(unmatched)} covers no bundle"
        yield Problem(message=message, remedy=PATHS_REMEDY, reason=Reason.NO_MATCH)


def _levels(keys: Sequence[ManifestKey]) -> dict[str, ManifestKey]:
    return {each.key.name: each for each in keys if is_pod_security(each.key) and each.key.name in LABELS}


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
