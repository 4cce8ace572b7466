"""The fleet files of SOURCE, with every bundle and cluster that an edit of each would reach."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from fleetns._audit.suggest.links import Links
from fleetns._audit.suggest.namespaces import ReachedCluster
from fleetns._bundle.fleetfile import BundleOptions, FleetFile, parse_fleet_file
from fleetns._bundle.report import Report
from fleetns._bundle.resolution import named_namespace
from fleetns._bundle.usedparts import fleet_documents
from fleetns._config.schema import FieldPath
from fleetns._config.syntax import Fault, listed
from fleetns._model import globs
from fleetns._model.contents import Contents, File
from fleetns._model.declarations import Declaration
from fleetns._model.readings import Location, Reading
from fleetns._podsecurity.levels import LABELS

SOURCE = Location("SOURCE")
"""That of each repo that SOURCE stands in for. A name will not do, since two workspaces may have it."""

_READ_THEM = "Give the Clusters with --config or --from-fleet, and read them all with --contexts."


class Use(NamedTuple):
    """One bundle on one cluster."""

    cluster: ReachedCluster
    reading: Reading
    bundle: Declaration

    @property
    def contents(self) -> Contents:
        return self.reading.contents[self.bundle.name]


@dataclass(frozen=True, kw_only=True)
class Selection:
    name: str | None = None
    paths: Sequence[str] = ()
    """These two flags choose the bundles to raise."""
    prefix: PurePosixPath = field(default_factory=PurePosixPath)
    """Where SOURCE lies in its repository."""
    links: Links = field(default_factory=Links)

    def covers(self, reading: Reading, bundle: str | None) -> bool:
        """None stands for the repo as a whole."""
        if reading.location != SOURCE or bundle is None:
            return reading.location == SOURCE
        declaration = reading.declaration_of(bundle)
        path = declaration.path if declaration else reading.broken.get(bundle, ".")
        return self.name in (None, reading.repo) and globs.covers(self.paths, path)


@dataclass(frozen=True, eq=False)
class UsedFile:
    path: str
    """Within SOURCE. For a bundle with no fleet file, its directory."""
    file: File | None
    uses: Sequence[Use]

    @cached_property
    def parsed(self) -> FleetFile:
        return _parse(self.file or File(self.path, b""))

    def section_of(self, use: Use, key: str) -> FieldPath:
        """The customization that gives the bundle this label, or else the top level."""
        origins = {(each.customization, each.line) for each in use.bundle.origins if each.key == key}
        for each in self.parsed.customizations:
            if key in each.options.labels and (each.name, each.options.labels[key].line) in origins:
                return each.at.path
        return ()


class Reach:
    def __init__(self, clusters: Sequence[ReachedCluster], selection: Selection) -> None:
        self._clusters, self._selection = clusters, selection
        self._readings = [(one, each) for one in clusters for each in one.readings if each.location == SOURCE]
        self._unidentified = [each for each in clusters if each.target is None and each.live]

    def files(self) -> Iterator[UsedFile]:
        """Those of a chosen bundle on a cluster that was read."""
        by_path = defaultdict(list)
        for cluster, reading in self._readings:
            for use in (Use(cluster, reading, bundle) for bundle in reading.bundles):
                file = use.contents.fleet_file
                by_path[file.path if file else use.bundle.path].append(use)
        for path, uses in sorted(by_path.items()):
            if any(each.cluster.live and self._is_chosen(each) for each in uses):
                yield UsedFile(path, uses[0].contents.fleet_file, uses)

    def excesses(self, used: UsedFile) -> Iterator[Fault]:
        """How an edit would go further than what was asked for and judged."""
        if others := listed(each.bundle.name for each in used.uses if not self._is_chosen(each)):
            yield Fault(f"the file is shared with {others}", "Let --name and --path cover those too.")
        if unread := listed(each.cluster.name for each in used.uses if not each.cluster.live):
            yield Fault(f"the file also serves clusters that were not read: {unread}", _READ_THEM)
        yield from self._through_links(used)
        yield from self._through_errors(used)
        yield from self._through_doubts(used) if self._unidentified else self._through_criteria(used.parsed)

    def _is_chosen(self, use: Use) -> bool:
        return self._selection.covers(use.reading, use.bundle.name)

    def _through_links(self, used: UsedFile) -> Iterator[Fault]:
        prefix, links = self._selection.prefix, self._selection.links
        judged = {prefix / each.bundle.path for each in used.uses}
        paths = [prefix / used.path, *(each / "fleet.yaml" for each in sorted(judged))]
        if others := listed(
            (str(to) for each in paths for to in links.to(each) if to.parent not in judged), 150
        ):
            remedy = "Give the GitRepos that deploy it from there with --config, and read their clusters too."
            yield Fault(f"symlinks share the file with what was not judged: {others}", remedy)

    def _through_errors(self, used: UsedFile) -> Iterator[Fault]:
        # An error of no one bundle may hide a use of any file.
        names = {None, *(each.bundle.name for each in used.uses)}
        for cluster, reading in self._readings:
            if any(each.bundle in names or each.file == used.path for each in reading.errors):
                message = f"repo {reading.repo} has errors for {cluster.name}, which the file may serve"
                yield Fault(message, "Mend those first.")
        # Without errors, only a field that is misspelt holds one bundle.
        if any(hold.bundle == use.bundle.name for use in used.uses for hold in use.reading.holds):
            yield Fault("part of the file is ignored, and may be meant for its namespace", "See its warning.")

    def _through_criteria(self, file: FleetFile) -> Iterator[Fault]:
        known = [each.target for each in self._clusters if each.target]
        criteria = [(each.name, each.criteria) for each in file.customizations if not each.do_not_deploy]
        criteria += ((f"overrideTargets[{n}]", each) for n, each in enumerate(file.override_targets or ()))
        if names := listed(name for name, each in criteria if not any(one.meets(each) for one in known)):
            remedy = f"{_READ_THEM} If there are none, remove the entry."
            yield Fault(f"the file has entries for clusters that were not read: {names}", remedy)

    def _through_doubts(self, used: UsedFile) -> Iterator[Fault]:
        """On a cluster that is not identified, any customization may apply."""
        neighbours = (self._undecided.get(each.bundle.namespace) for each in used.uses)
        if path := used.path if _deciding(used.parsed) else next(filter(None, neighbours), None):
            yield Fault(
                f"it is not known which Cluster {listed(each.name for each in self._unidentified)} is, "
                f"and the customizations of {path} set a namespace or a level",
                "Give the Clusters with --config or --from-fleet, or give --cluster-name.",
            )

    @cached_property
    def _undecided(self) -> Mapping[str, str]:
        """The namespaces that such customizations bear on, each with a file that has some."""
        undecided: dict[str, str] = {}
        for reading in self._unidentified[0].readings:
            for name, contents in reading.contents.items():
                if (file := contents.fleet_file) and (layers := _deciding(_parse(file))):
                    named = (each.text for layer in layers if (each := named_namespace([layer])))
                    undecided |= dict.fromkeys((reading.namespace_of(name), *named), file.path)
        return undecided


def _parse(file: File) -> FleetFile:
    return parse_fleet_file(fleet_documents(file.content, file.path), Report("", "", file.path))


def _deciding(file: FleetFile) -> list[BundleOptions]:
    layers = [each.options for each in file.customizations]
    if file.override_targets == ():  # They then say where the bundle goes.
        return layers
    return [each for each in layers if named_namespace([each]) or each.labels.keys() & LABELS]
