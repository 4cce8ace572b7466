"""The configuration at both revisions, for each site."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from fleetns._config.configuration import Configuration, identity
from fleetns._config.flags import Flags
from fleetns._kube.connections import Connections
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._preview.sites import Site, sites_in
from fleetns._preview.trees import Checkout
from fleetns._sources.configuration import ConfigurationFiles
from fleetns._sources.configured import checked_files
from fleetns._sources.gitrepos import workspace_of
from fleetns._sources.storage import CheckoutFiles, DiskReadOnce


class Configured(NamedTuple):
    whole: Configuration
    files: Configuration
    """The part that did not come from a cluster."""


class SiteConfiguration(NamedTuple):
    name: str
    old: Configured
    new: Configured


@dataclass(slots=True)
class Configurations:
    sites: list[SiteConfiguration] = field(default_factory=list)
    has_history: bool = False
    """Whether any of it was read at the base revision."""
    warnings: list[Problem] = field(default_factory=list)
    unchecked: list[Problem] = field(default_factory=list)


def read_configurations(flags: Flags, connections: Connections, checkout: Checkout | None) -> Configurations:
    """Raises for the head's errors. A base that has errors is taken to be like the head."""
    found, paths = Configurations(), [Path(each) for each in flags.config]
    old, new = _both(paths, checkout, found) if checkout else [ConfigurationFiles(paths)] * 2
    # Clashes are how sites are told apart, but a new one is more likely a copy that was not renamed.
    known = {each.what for each in old.clashes()}
    found.warnings += (
        replace(each.problem, remedy="They are previewed as two sites. If they are for one, rename one.")
        for each in new.clashes()
        if each.what not in known
    )
    workspace = workspace_of(flags, connections)
    for site in sites_in([old, new]):
        after = checked_files(flags, new.configuration(site.keeps))
        before = after if old is new else _at_base(old, site, found) or after
        if after.clusters and not before.clusters and before.resources:
            message = "the base revision has no Clusters, so these count as having been there"
            found.unchecked.append(Problem(message=message, reason=Reason.NOT_CHECKED))
            before = replace(before, clusters=after.clusters)
        live = workspace.read(after, before) if workspace else after
        was, now = (_over(live, before, after, each) if workspace else each for each in (before, after))
        found.sites.append(SiteConfiguration(site.name, Configured(was, before), Configured(now, after)))
    return found


def _both(paths: list[Path], checkout: Checkout, found: Configurations) -> list[ConfigurationFiles]:
    root, (old, new), committed = checkout
    disk = DiskReadOnce()
    at_base, at_head = CheckoutFiles(root, old, disk), CheckoutFiles(root, committed, disk)
    absent = [each for each in paths if at_base.lacks(each)]
    untracked = frozenset(filter(at_head.lacks, absent))
    for path in absent:
        message = "it is not at the base revision, so all that it brings shows as new"
        if path in untracked:
            message = "it is not committed, so it counts for both revisions as it stands"
        found.unchecked.append(Problem(message=message, reason=Reason.NOT_CHECKED, file=str(path)))
    found.has_history = any(map(at_base.has, paths))
    earlier = [each for each in paths if each in untracked or each not in absent]
    before = ConfigurationFiles(earlier, CheckoutFiles(root, old, disk, untracked))
    after = ConfigurationFiles(paths, files := CheckoutFiles(root, new, disk, untracked))
    message = "configuration in a submodule counts for both revisions as it stands"
    found.unchecked += (
        Problem(message=message, reason=Reason.SUBMODULE, file=each) for each in sorted(files.submodules)
    )
    return [before, after]


def _at_base(files: ConfigurationFiles, site: Site, found: Configurations) -> Configuration | None:
    try:
        return files.configuration(site.keeps)
    except FleetnsError as error:
        message = "the configuration has errors at the base revision, so its own changes are not shown"
        remedy = f"The first was: {error.problems[0]}"
        found.unchecked.append(Problem(message=message, remedy=remedy, reason=Reason.BASE_BROKEN))
        return None


def _over(live: Configuration, old: Configuration, new: Configuration, files: Configuration) -> Configuration:
    """Fleet's live objects replace those in files, but must not hide what the pull request does to them."""
    was, now = ({identity(each): each for each in revision.resources} for revision in (old, new))
    edited = {key for key in was.keys() | now.keys() if was.get(key) != now.get(key)}
    resources = [each for each in live.resources if identity(each) not in edited]
    resources += (each for each in files.resources if identity(each) in edited)
    settings = replace(
        live, has_settings=files.has_settings, pins=files.pins, pod_security=files.pod_security
    )
    return settings.holding(resources)
