"""Changes as a reviewer reads them: each once, with its clusters, and weakenings first."""

from dataclasses import dataclass, replace

from fleetns._model.results import Change, ClusterChanges, Comparison, Effect, Result


@dataclass(frozen=True, slots=True)
class MergedChange:
    """One that several bundles may make alike, as when each cluster's GitRepo reaches one shared file."""

    alike: list[Change]
    clusters: list[str]

    @property
    def change(self) -> Change:
        return self.alike[0]

    @property
    def is_weakening(self) -> bool:
        return self.change.pod_security is Effect.WEAKENING

    @property
    def bundles(self) -> list[str]:
        return sorted({each.bundle for each in self.alike if each.bundle})

    @property
    def author(self) -> str:
        if len(bundles := self.bundles) < 2:
            return self.change.author
        files = {each.origin.file if each.origin else None for each in self.alike}
        file, account = files.pop() if len(files) == 1 else None, self.change.service_account
        count = f"{len(bundles):,} bundles{f' as {account}' if account else ''}"
        return f"{file}, in {count}" if file else count


def merged(result: Result | Comparison) -> list[MergedChange]:
    """Those with the same clusters stand together, by namespace."""
    groups = (
        result.groups
        if isinstance(result, Comparison)
        else [ClusterChanges(clusters=(), changes=result.changes)]
    )
    found: dict[tuple[Change, bool], MergedChange] = {}
    for group in groups:
        for change in group.changes:
            key = replace(change, repo=None, bundle=None), change.bundle is None
            each = found.setdefault(key, MergedChange([], []))
            each.alike.append(change)
            each.clusters.extend(group.clusters)
    for each in found.values():
        each.clusters.sort()
    return sorted(
        found.values(), key=lambda each: (not each.is_weakening, each.clusters, each.change.namespace)
    )
