"""The call behind `fleetns suggest`, which writes nothing. It is no part of the library."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

from fleetns._api.safeguards import safeguards
from fleetns._audit.manifests import parse_manifests
from fleetns._audit.suggest import suggestions
from fleetns._audit.suggest.identities import Identities
from fleetns._audit.suggest.live import declared_versions, list_cluster
from fleetns._audit.suggest.namespaces import LiveCluster, ReachedCluster
from fleetns._audit.suggest.patches import patch
from fleetns._audit.suggest.reach import Selection
from fleetns._audit.suggest.repos import Repos
from fleetns._bundle.discovery import malformed
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._kube.connect import current_context
from fleetns._kube.connections import Connections
from fleetns._model import globs
from fleetns._model.contexts import ContextResult
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.shields import InstalledShield
from fleetns._podsecurity.levels import ENFORCE, PREFIX, WARN
from fleetns._sources.registration import Registration
from fleetns._sources.specs import Registered


class ClusterFacts(NamedTuple):
    """All that is read from one cluster."""

    live: LiveCluster
    settings: Configuration
    shield: InstalledShield
    registered: Registered | None


ManyReader = Callable[[Callable[..., ClusterFacts]], Sequence[ContextResult[ClusterFacts]]]


@dataclass(frozen=True, slots=True, kw_only=True)
class SuggestedPatch:
    patch: bytes
    """Its paths are from the root of the repository."""
    raised: tuple[suggestions.Suggestion, ...]
    clusters: tuple[str, ...]
    """Those that were read."""
    warnings: tuple[Problem, ...]
    errors: tuple[Problem, ...]


def suggest(flags: Flags, *, enforce: bool, read_many: ManyReader | None) -> SuggestedPatch:
    """`read_many` calls its argument for each context. Without it, the cluster of the flags is read."""
    _check(flags, is_one=read_many is None)
    with ExitStack() as cleanup:
        repos = Repos(flags, cleanup.enter_context(closing(Connections(flags, offline=True))), cleanup)
        identities = Identities(flags, repos.configuration, is_one=read_many is None)
        known = [repos.read(each) for each in identities.known]
        unknown = [reading for each in identities.unknown for reading in repos.read(each)]
        further = [r for each in identities.unknown for r in repos.read_source(each, identities.goes_further)]
        selection = repos.selection()
    versions = declared_versions(reading for readings in (*known, unknown) for reading in readings)
    read = partial(_read_cluster, repos.configuration, versions)
    results = read_many(read) if read_many else [_read_one(flags, read)]
    clusters = list(_clusters(results, identities, known, unknown, further))
    found = suggestions.suggest(clusters, selection, (ENFORCE,) if enforce else (WARN, f"{PREFIX}audit"))
    about = {None, *(name for each in found.raised for name in each.namespaces)}
    warnings, errors = [*repos.configuration.warnings], list[Problem]()
    for each in results:
        seen = each.result.live if each.result else LiveCluster()
        lead = f"on {each.context}, " if read_many else ""
        errors += (_led(lead, error) for error in (*each.errors, *seen.errors))
        warnings += (_led(lead, warning) for warning in seen.warnings if warning.namespace in about)
    for cluster in clusters:
        warnings += _warnings_in_git(cluster, selection)
        errors += _errors_in_git(cluster, selection)
    return SuggestedPatch(
        patch=b"".join(patch(str(selection.prefix / each.path), each.old, each.new) for each in found.raised),
        raised=found.raised,
        clusters=tuple(each.name for each in clusters if each.live),
        warnings=tuple(dict.fromkeys((*warnings, *found.warnings))),
        errors=tuple(dict.fromkeys(errors)),
    )


def _check(flags: Flags, *, is_one: bool) -> None:
    if not flags.source:
        raise usage("suggest needs a SOURCE to edit", "Give the repo's directory, such as `.`, or its URL.")
    if not is_one and (flags.cluster_name or flags.cluster_labels or flags.cluster_groups):
        raise usage(
            "--cluster-name, --cluster-label and --cluster-group describe one cluster",
            "With --contexts, give the Clusters by --config or --from-fleet.",
        )
    if errors := [malformed(each, "--path") for each in flags.paths if not globs.is_well_formed(each)]:
        raise FleetnsError(*errors)


def _read_cluster(given: Configuration, versions: Mapping[str, set[str]], **connection: Any) -> ClusterFacts:
    flags = Flags(**connection)
    with closing(Connections(flags)) as connections:
        settings, shield = safeguards(connections, flags.agent_namespace, given)
        registration = Registration(connections.kube, flags.agent_namespace)
        if given.clusters:
            registration.load()
        seen = list_cluster(connections.kube, versions, settings.pod_security)
        return ClusterFacts(seen, settings, shield, registration.cluster())


def _read_one(flags: Flags, read: Callable[..., ClusterFacts]) -> ContextResult[ClusterFacts]:
    flags.report("Listing workloads", 0, 1)
    return ContextResult(
        result=read(
            kubeconfig=flags.kubeconfig, context=flags.context, agent_namespace=flags.agent_namespace
        ),
        context=flags.context or current_context(flags.kubeconfig) or "this cluster",
        reachable=True,
        agent_namespace=flags.agent_namespace,
        errors=(),
    )


def _clusters(
    results: Sequence[ContextResult[ClusterFacts]],
    identities: Identities,
    known: Sequence[Sequence[Reading]],
    unknown: Sequence[Reading],
    further: Sequence[Reading],
) -> Iterator[ReachedCluster]:
    """Those of the contexts, then those that only the configuration tells of."""
    parse, targets = cache(parse_manifests), []
    for each in results:
        targets.append(target := identities.of(each.context, each.result and each.result.registered))
        is_renamed = target and target.title not in ("", each.context)
        cluster = ReachedCluster(
            name=f"{each.context} (Cluster {target.title})" if target and is_renamed else each.context,
            target=target,
            readings=known[identities.known.index(target)] if target else unknown,
            parse=parse,
        )
        if facts := each.result:
            policy, pins = facts.settings.pod_security, facts.settings.pins
            cluster = replace(cluster, live=facts.live, policy=policy, pins=pins, shield=facts.shield)
        yield cluster
    for target, readings in zip(identities.known, known, strict=True):
        if target not in targets:
            yield ReachedCluster(name=target.title, target=target, readings=readings)
    # A context that is not identified is taken for the clusters of those repos.
    for reading in further if all(targets) else ():
        yield ReachedCluster(name=f"those of GitRepo {reading.repo}", target=None, readings=[reading])


def _led(lead: str, problem: Problem) -> Problem:
    return replace(problem, message=lead + problem.message)


def _warnings_in_git(cluster: ReachedCluster, selection: Selection) -> Iterator[Problem]:
    """Those that bear on what was read. `render` has the rest."""
    for reading in cluster.readings if cluster.live else ():
        ignored = (each for each in reading.warnings if each.reason == Reason.IGNORED or not each.bundle)
        yield from (each for each in ignored if selection.covers(reading, each.bundle))
        if not (reading.is_read or selection.covers(reading, None)):
            yield _led("it was not read, so only the clusters show what it has: ", reading.errors[0])


def _errors_in_git(cluster: ReachedCluster, selection: Selection) -> Iterator[Problem]:
    for error in cluster.errors_in_git:
        if any(each.repo == error.repo and selection.covers(each, error.bundle) for each in cluster.readings):
            yield error
