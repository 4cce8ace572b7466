"""What `release --all` gives up. Field managers do not say which installation they belong to; ledgers do."""

from collections import defaultdict
from collections.abc import Iterator, Set
from shlex import join

from fleetns._kube.client import ApiError
from fleetns._ledger.format import LABEL, Shard, decode
from fleetns._ledger.store import FALLBACK_NAMESPACE, LedgerView
from fleetns._model.managers import PINS, bundle_manager, repo_prefix, split_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.text import counted
from fleetns._plan.desired import Release
from fleetns._reconcile.cluster import ClusterState
from fleetns._status.reporter import Reporter

Holding = tuple[str, str]
"""A field manager, and a namespace."""


class Installation:
    """The fleetns of one agent namespace, told apart from any other on its cluster."""

    def __init__(self, cluster: ClusterState, reporter: Reporter) -> None:
        self._cluster = cluster
        ledger, bundles = cluster.ledger.view(), reporter.bundles.mirror.snapshot().values()
        known = {shard.repo for shard in ledger.shards if shard.namespace == cluster.home}
        self.repos = sorted(known.union(reporter.repos.mirror.snapshot(), (each.repo for each in bundles)))
        self._recorded = {(r.manager, r.namespace) for r in ledger.records() if r.repo in self.repos}
        self._only_reported = {bundle_manager(each.repo, each.bundle) for each in bundles}.difference(
            manager for manager, _ in self._recorded
        )
        self._theirs: set[Holding] = set()
        self._company = self._find_company()
        """Why this may not be the cluster's only installation. Empty if it is."""
        live = cluster.namespaces.snapshot().values()
        self._held = {(manager, each.name) for each in live for manager in each.holdings}
        self._by_prefix: defaultdict[str, list[Holding]] = defaultdict(list)
        for holding in self._held | self._recorded:
            if names := split_manager(holding[0]):
                self._by_prefix[repo_prefix(names[0])].append(holding)

    def releases(self, repo: str, *, as_self: bool) -> dict[Release, list[str]]:
        """Each with its namespaces. There is more than one only where a namesake's keys lie among ours."""
        names: set[str] = set()
        spared: defaultdict[str, set[str]] = defaultdict(set)
        for manager, namespace in self._by_prefix[repo_prefix(repo)]:
            if self._is_ours((manager, namespace)):
                names.add(namespace)
            else:
                spared[namespace].add(manager)
        releases = defaultdict(list)
        for name in sorted(names):
            releases[Release(repo, None, as_self, frozenset(spared[name]))].append(name)
        return releases

    def doubt_about_place(self) -> Iterator[Problem]:
        """Forgetting --agent-namespace would otherwise look like a finished uninstallation."""
        if self._company and not self.repos:
            yield Problem(
                message=f"no repo is recorded in {self._cluster.home}, and {self._company}",
                remedy="If you meant another installation, pass its --agent-namespace.",
                reason=Reason.KEPT,
            )

    def doubt_about_pins(self) -> Problem | None:
        """No ledger records pins, and every installation holds them under one manager."""
        if not self._company or not any(manager == PINS for manager, _ in self._held):
            return None
        return Problem(
            message=f"the pins are left, since they may be another installation's: {self._company}",
            remedy=f"If they are this one's, run: {self._command('--pins')}",
            reason=Reason.KEPT,
        )

    def doubts_about_repos(self) -> Iterator[Problem]:
        """One for each repo with keys that stay, unless they are plainly another installation's."""
        named = {repo_prefix(repo): repo for repo in self.repos}
        for prefix, holdings in sorted(self._by_prefix.items()):
            left = [each for each in holdings if not (prefix in named and self._is_ours(each))]
            shared = {name for manager, name in left if (manager, name) in self._recorded}
            unrecorded = {name for manager, name in left if (manager, name) not in self._theirs}
            repo = named.get(prefix) or prefix.split("/")[1]
            if shared:
                yield self._left(repo, shared, "another installation's ledger has them too")
            if unrecorded:
                yield self._left(repo, unrecorded, f"{self._cluster.home} has no record of them")

    def _is_ours(self, holding: Holding) -> bool:
        """Of a repo that is known here."""
        on_record = holding in self._recorded or holding[0] in self._only_reported
        return holding not in self._theirs and (on_record or not self._company)

    def _find_company(self) -> str:
        kube = self._cluster.kube
        try:
            configmaps = kube.pages("/api/v1/configmaps", {"labelSelector": LABEL})
            shards = list(filter(self._is_foreign, (decode(e) for page in configmaps for e in page["items"])))
            # Any installation may have written to kube-system, this one included.
            certain = [shard for shard in shards if shard.namespace != FALLBACK_NAMESPACE]
            self._theirs.update(
                (r.manager, r.namespace) for r in LedgerView(certain, None).records() if r.keys
            )
            # One that has pins and no bundles has no ledger.
            leases = kube.pages(
                "/apis/coordination.k8s.io/v1/leases", {"fieldSelector": "metadata.name=fleetns"}
            )
            held = [each for page in leases for each in page["items"] if each["spec"].get("holderIdentity")]
        except ApiError as error:
            if error.status != 403:
                raise
            return "you may not list ConfigMaps and Leases in all namespaces, which would show one"
        homes = {*(shard.namespace for shard in shards), *(each["metadata"]["namespace"] for each in held)}
        others = sorted(homes - {self._cluster.home})
        return f"there is a ledger or a Lease in {', '.join(others[:5])}" if others else ""

    def _is_foreign(self, shard: Shard) -> bool:
        ours = shard.namespace in (self._cluster.home, FALLBACK_NAMESPACE) and shard.repo in self.repos
        return not ours

    def _left(self, repo: str, namespaces: Set[str], why: str) -> Problem:
        where = f"{counted(len(namespaces), 'namespace')} ({', '.join(sorted(namespaces)[:5])})"
        return Problem(
            message=f"its keys in {where} are left, since {why}",
            remedy=f"If no other installation needs this repo, run: {self._command(repo)}",
            reason=Reason.KEPT,
            repo=repo,
        )

    def _command(self, what: str) -> str:
        return join(["fleetns", "release", what, "--agent-namespace", self._cluster.agent_namespace])
