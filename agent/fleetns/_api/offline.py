"""The library's calls that need no cluster."""

from collections import defaultdict
from contextlib import closing
from typing import Unpack

from fleetns._api.assembly import read_once
from fleetns._api.options import Options, flags_of
from fleetns._config.flags import StrPath
from fleetns._kube.connections import Connections
from fleetns._model.problems import Problem, usage
from fleetns._model.results import Change, ClusterChanges, Comparison, Rendering
from fleetns._plan.forecast import forecast
from fleetns._sources.revisions import Revisions


def render(source: StrPath | None = None, **options: Unpack[Options]) -> Rendering:
    """What git declares for one cluster.

    Problems with a repo or a bundle are in the result. `FleetnsError` means that nothing could be read.
    """
    flags = flags_of(options, source)
    flags.require_input()
    with closing(Connections(flags, offline=True)) as connections:
        desired = read_once(flags, connections)
    bundles = tuple(bundle for reading in desired.readings for bundle in reading.bundles)
    return Rendering(bundles=bundles, warnings=desired.all_warnings, errors=desired.all_errors)


def compare(source: StrPath | None = None, *, base: str, **options: Unpack[Options]) -> Comparison:
    """What going from the revision `base` to the source as it is would change, for every Cluster."""
    flags = flags_of(options, source)
    flags.require_input()
    if flags.from_agent:
        raise usage("--base compares git revisions, and --from-agent reads no git", "Drop one of them.")
    groups: defaultdict[tuple[Change, ...], list[str]] = defaultdict(list)
    warnings: list[Problem] = []
    errors: list[Problem] = []
    with (
        closing(Connections(flags, offline=True)) as connections,
        closing(Revisions(flags, connections, base)) as revisions,
    ):
        configuration, clusters = revisions.configuration, revisions.clusters()
        for done, (name, cluster) in enumerate(clusters):
            flags.report("Comparing clusters", done, len(clusters))
            pairs, refusals = revisions.read(cluster)
            expected = forecast(pairs, configuration.pins, configuration.pod_security)
            groups[expected.changes].append(name)
            warnings += [*revisions.warnings, *expected.warnings]
            errors += [*refusals, *expected.errors]
    return Comparison(
        unchanged_clusters=tuple(groups.pop((), ())),
        groups=tuple(ClusterChanges(clusters=tuple(names), changes=each) for each, names in groups.items()),
        warnings=tuple(dict.fromkeys(warnings)),
        errors=tuple(dict.fromkeys(errors)),
    )
