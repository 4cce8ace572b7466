"""The library's calls that need no cluster."""

from contextlib import closing
from dataclasses import replace
from typing import Unpack

from fleetns._api.assembly import read_once
from fleetns._api.options import Options, flags_of
from fleetns._config.flags import StrPath
from fleetns._kube.connections import Connections
from fleetns._model.problems import usage
from fleetns._model.results import Comparison, Rendering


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
    """What the source changes since its merge base with `base`, on every cluster that is given or implied.

    The source is `.` by default. But with a `branch` or a `revision`, each GitRepo's own remote is compared.
    """
    from fleetns._preview.comparison import compare_revisions  # Slow to import for `render`.

    flags = flags_of(options, source)
    if flags.from_agent:
        raise usage("--base compares git revisions, and --from-agent reads no git", "Drop one of them.")
    if source is None and not (flags.has_input and (flags.branch or flags.revision)):
        flags = replace(flags, source=".")
    with closing(Connections(flags, offline=True)) as connections:
        return compare_revisions(flags, connections, base, is_default=source is None)
