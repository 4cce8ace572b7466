"""Which Cluster a kubeconfig context is, and which other clusters the configuration tells of."""

from collections.abc import Sequence

from fleetns._bundle.clusters import TargetCluster, every_cluster
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import Criteria, GitRepo
from fleetns._config.syntax import shortened
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._sources.specs import Registered, target_of


class _AnyCluster(TargetCluster):
    """One that is not known: every bundle may be for it, and no customization is known to be."""

    def is_among(self, targets: Sequence[Criteria]) -> bool:
        return True

    def meets(self, criteria: Criteria) -> bool:
        return False


class Identities:
    def __init__(self, flags: Flags, configuration: Configuration, *, is_one: bool) -> None:
        """`is_one` is whether a single cluster is read, which the flags may describe."""
        self._configuration, self._is_named = configuration, bool(flags.cluster_name)
        clusters = every_cluster(configuration)
        is_described = flags.cluster_name or flags.cluster_labels or flags.cluster_groups
        is_only = is_one and len(clusters) == 1
        self._described = [target_of(flags, configuration)] if is_described or is_only else []
        others = (each for each in clusters if not any(_is(each, one) for one in self._described))
        self.known = [*self._described, *others]
        homes = (each.metadata.namespace for each in configuration.repos if not self._is_mapped(each))
        workspaces = {*(each.namespace for each in clusters), *(filter(None, homes) if clusters else [""])}
        self.unknown: list[TargetCluster] = [_AnyCluster(namespace=each) for each in sorted(workspaces)]
        """What one that is none of those may be."""

    def of(self, context: str, registered: Registered | None) -> TargetCluster | None:
        """The Fleet agent's own word goes first. Rancher names a context as it shows the cluster."""
        if registered is None:
            found = self._described or [each for each in self.known if each.is_named(context)]
        else:
            found = [each for each in self.known if _is(each, registered)]
            if self._is_named and self._described != found:
                message = f"the Fleet agent here is that of the Cluster {shortened(registered.name)}"
                remedy = "Leave out --cluster-name, or check the context."
                raise FleetnsError(Problem(message=message, remedy=remedy, reason=Reason.WRONG_CLUSTER))
        return found[0] if len(found) == 1 else None

    def goes_further(self, repo: GitRepo) -> bool:
        """Whether it has a target that none of the known clusters meets."""
        own = [each for each in self.known if repo.governs(each.namespace) or self._is_mapped(repo)]
        targets = [[each] for each in repo.spec.targets] or [[]]
        return not all(any(cluster.is_among(each) for cluster in own) for each in targets)

    def _is_mapped(self, repo: GitRepo) -> bool:
        return any(each.governs(repo.metadata.namespace) for each in self._configuration.mappings)


def _is(cluster: TargetCluster, other: TargetCluster | Registered) -> bool:
    namespaces = {cluster.namespace, other.namespace} - {""}
    return cluster.name == other.name and len(namespaces) < 2
