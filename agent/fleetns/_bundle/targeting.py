"""Whether a bundle is for a cluster, and with which customizations, as Fleet v0.16 decides it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.fleetfile import Customization, FleetFile
from fleetns._config.fleet import Criteria
from fleetns._model.readings import RepoPolicy
from fleetns._model.selector import Selector


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """All that a declaration depends on, apart from the bundle's own files."""

    repo: str
    name: str
    """That of the GitRepo, HelmOp or Bundle itself, which its bundles are named after."""
    kind: str = "GitRepo"
    targets: tuple[Criteria, ...] = ()
    target_namespace: str = ""
    policy: RepoPolicy
    reserved_accounts: frozenset[str]
    cluster: TargetCluster
    mappings: tuple[Selector, ...] | None = None
    """From another namespace than the Cluster's, only the bundles that one of these selects get here."""
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Those that Fleet gives each of its bundles."""


class Match(NamedTuple):
    is_targeted: bool
    applied: Sequence[Customization]
    """Also where it is not targeted: these say where its keys would have gone."""


def match(file: FleetFile, context: Context) -> Match:
    found = _match(file, context, context.cluster)
    return found if is_mapped(file, context) else found._replace(is_targeted=False)


def is_mapped(file: FleetFile, context: Context) -> bool:
    if context.mappings is None:
        return True
    labels = {**context.labels, **file.labels}
    return any(each.matches(labels) for each in context.mappings)


def deciding_group(file: FleetFile, context: Context) -> str | None:
    """A ClusterGroup that cannot be read, if the bundle would differ were this cluster in it."""
    cluster = context.cluster
    for name, labels in cluster.invalid_groups.items() if is_mapped(file, context) else ():
        member = replace(cluster, groups={**cluster.groups, name: labels})
        inside, outside = _match(file, context, member), _match(file, context, cluster)
        if inside != outside and (inside.is_targeted or outside.is_targeted):
            return name
    return None


def _match(file: FleetFile, context: Context, cluster: TargetCluster) -> Match:
    """Fleet keeps customizations and targets in one list. Its last entries, one for each restriction, are
    the targets, and with no restriction all are. Each given target brings a restriction with it."""
    given = context.targets if file.override_targets is None else file.override_targets
    has_given = file.override_targets is None or bool(given)
    if has_given and not file.customizations:
        return Match(cluster.is_among(given), ())
    count = max(len(file.customizations) - len(file.restrictions), 0) if has_given or file.restrictions else 0

    def is_allowed(one: TargetCluster) -> bool:
        if not (has_given or file.restrictions):
            return True
        return any(map(one.meets, file.restrictions)) or (has_given and one.is_among(given))

    promoted = file.customizations[count:]
    allowed = [one for one in cluster.in_each_group() if is_allowed(one)] if promoted else []
    target = next(([each] for each in promoted if any(one.meets(each.criteria) for one in allowed)), [])
    matching = [each for each in file.customizations[:count] if cluster.meets(each.criteria)]
    if file.all_matches:
        applied = [*target, *matching]
    else:
        applied = [each for each in target if each.do_not_deploy] or matching[:1] or target
    if has_given:
        return Match(bool(target) or cluster.is_among(given), applied)
    by_default = (
        context.kind != "Bundle" and not file.customizations and cluster.is_among(()) and is_allowed(cluster)
    )
    return Match(bool(target) or by_default, applied)
