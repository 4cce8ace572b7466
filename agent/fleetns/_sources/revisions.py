"""Each repo at two revisions, fetched once and read for each cluster."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from fleetns._bundle.clusters import TargetCluster, every_cluster
from fleetns._bundle.membership import membership_of
from fleetns._bundle.mismatches import unmatched_targets
from fleetns._config.flags import Flags
from fleetns._git.clone import Commit
from fleetns._kube.connections import Connections
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import Reading
from fleetns._sources.configured import load_files
from fleetns._sources.gitrepos import workspace_of
from fleetns._sources.namesakes import Namesakes
from fleetns._sources.objects import ObjectReadings, skipped_objects
from fleetns._sources.repo import RepoSource, repo_source
from fleetns._sources.scratch import scratch_directory
from fleetns._sources.secrets import Secrets
from fleetns._sources.slots import FetchSlots
from fleetns._sources.specs import RepoSpec, chosen, specs_of, target_of


class Revisions:
    def __init__(self, flags: Flags, connections: Connections, base: str) -> None:
        self._flags = flags
        self._base = base
        self._files = load_files(flags)
        workspace = workspace_of(flags, connections)
        self.configuration = workspace.read(self._files) if workspace else self._files
        self.warnings = list(self.configuration.warnings)
        self._reserved_accounts = connections.reserved_accounts
        self._secrets = Secrets(flags, self.configuration, connections)
        self._scratch = scratch_directory()
        self._fetched: dict[tuple[str, str, str, str], tuple[RepoSource, Commit | None]] = {}

    def clusters(self) -> list[tuple[str, TargetCluster]]:
        flags, clusters = self._flags, every_cluster(self.configuration)
        if flags.cluster_name or len(clusters) < 2:
            only = target_of(flags, self.configuration)
            return [(only.name, only)]
        one_workspace, named = len({cluster.namespace for cluster in clusters}) == 1, []
        for cluster in clusters:
            full_name = f"{cluster.namespace}/{cluster.name}".removeprefix("/")
            if flags.cluster_labels or flags.cluster_groups:
                cluster = target_of(replace(flags, cluster_name=full_name), self.configuration)
            named.append((cluster.name if one_workspace else full_name, cluster))
        return named

    def read(self, cluster: TargetCluster) -> tuple[list[tuple[Reading, Reading]], list[Problem]]:
        """The old and the new reading of each repo, and why the rest may not be read."""
        flags, configuration, reserved = self._flags, self.configuration, self._reserved_accounts
        membership = membership_of(configuration, cluster.namespace)
        self.warnings += membership.warnings
        self.warnings += skipped_objects(flags, membership.members, configuration, cluster, reserved)
        members = chosen(flags, configuration, membership.members)
        specs = specs_of(flags, configuration, self._files, members, cluster, reserved)
        # These have no revisions, but they share namespaces with the rest.
        readings = ObjectReadings(flags, warns_if_unmatched=len(self._compared) == 1)
        objects = readings.read(members, configuration, cluster, reserved).values()
        admitted = [spec for spec in specs if not spec.errors]
        old = [self._read(replace(spec, branch="", revision=self._base)) for spec in admitted]
        new = Namesakes().marked([*(self._warned(spec, self._read(spec)) for spec in admitted), *objects])
        pairs = list(zip([*old, *objects], new, strict=True))
        return pairs, [error for spec in specs for error in spec.errors]

    def close(self) -> None:
        self._scratch.cleanup()

    @cached_property
    def _compared(self) -> list[TargetCluster]:
        return [cluster for _, cluster in self.clusters()]

    def _warned(self, spec: RepoSpec, reading: Reading) -> Reading:
        """The warning is the same for each cluster, so that it is shown once."""
        assert spec.admitted
        repo = spec.admitted.repo
        own = [] if reading.bundles else [each for each in self._compared if repo.governs(each.namespace)]
        unmatched = unmatched_targets(spec.name, repo, own) if own else ()
        return replace(reading, warnings=(*spec.warnings, *unmatched, *reading.warnings))

    def _read(self, spec: RepoSpec) -> Reading:
        key = spec.name, spec.source, spec.branch, spec.revision
        try:
            if key not in self._fetched:
                scratch = Path(self._scratch.name, str(len(self._fetched)))
                source = repo_source(spec, self._secrets, scratch, FetchSlots())
                self._fetched[key] = source, source.fetch(spec, expect_change=False)
            source, commit = self._fetched[key]
            return source.load(spec, commit)
        except FleetnsError as error:
            raise FleetnsError(*(replace(problem, repo=spec.name) for problem in error.problems)) from error
