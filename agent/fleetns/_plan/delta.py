"""What must be looked at again when one intent follows another."""

from dataclasses import dataclass, field, replace

from fleetns._plan.intent import Intent, RepoIntent


@dataclass(slots=True)
class Delta:
    everything: bool = False
    repos: list[RepoIntent] = field(default_factory=list)
    """Those to be looked at in full."""
    namespaces: set[str] = field(default_factory=set)
    bundles: set[tuple[str, str]] = field(default_factory=set)
    """Repo and name of those whose report may differ even if no namespace does."""


def delta(old: Intent | None, new: Intent) -> Delta:
    if old is None or _settings(old) != _settings(new):
        return Delta(everything=True)
    found, before = Delta(), {repo.reading.repo: repo for repo in old.repos}
    for repo in new.repos:
        was = before.get(repo.reading.repo)
        if was is repo:
            continue
        if was is None or _frame(was) != _frame(repo):
            found.repos += [repo]
        if was is None:
            continue
        for manager in was.by_manager.keys() | repo.by_manager.keys():
            pair = was.by_manager.get(manager), repo.by_manager.get(manager)
            if pair[0] is not pair[1] and pair[0] != pair[1]:
                found.namespaces.update(bundle.namespace for bundle in pair if bundle)
                found.bundles.update((bundle.repo, bundle.name) for bundle in pair if bundle)
        problems = [{*each.reading.warnings, *each.reading.errors} for each in (was, repo)]
        found.bundles.update((repo.reading.repo, p.bundle) for p in problems[0] ^ problems[1] if p.bundle)
    return found


def _settings(intent: Intent) -> object:
    sweeping = intent.prune_leftovers and intent.knows_every_bundle
    return intent.pins, intent.pod_security, intent.create_namespaces, intent.has_repos, sweeping


def _frame(repo: RepoIntent) -> object:
    """All but the bundles themselves."""
    bare = replace(repo.reading, revision=None, bundles=(), warnings=(), errors=())
    return replace(repo, reading=bare), bool(repo.reading.bundles)
