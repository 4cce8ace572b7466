"""The bundles to check: from the sources that were given, else as the cluster remembers them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.remarks import CheckResult, Severity, note, passed, result_of
from fleetns._kube.client import Json
from fleetns._model.declarations import Declaration
from fleetns._model.readings import ManifestKey, Reading
from fleetns._model.reasons import DoctorReason
from fleetns._model.text import counted
from fleetns._plan.desired import DesiredState
from fleetns._status.objects import collection
from fleetns._status.resources import GROUP_VERSION, NamespaceBundleSpec


@dataclass(frozen=True, slots=True)
class InventoryItem:
    declared: Declaration
    needs_account: bool = False
    may_create: bool = True


class Inventory:
    def __init__(self, cluster: ExaminedCluster) -> None:
        self._cluster = cluster

    @cached_property
    def bundles(self) -> list[InventoryItem]:
        """Those with keys to write or to prune."""
        if self._desired is None:
            return self._remembered()
        return [bundle for reading in self._desired.readings for bundle in _bundles_of(reading)]

    @property
    def repos(self) -> set[str]:
        if self._desired:
            return {reading.repo for reading in self._desired.readings}
        return {each["spec"]["repo"] for each in self._objects("NamespaceRepo")}

    @property
    def manifest_keys(self) -> Iterator[tuple[str, ManifestKey]]:
        """With their namespaces. Only a source can tell of them."""
        for reading in self._desired.readings if self._desired else ():
            yield from ((namespace, key) for namespace, keys in reading.manifests.items() for key in keys)

    @property
    def is_whole(self) -> bool:
        return self._desired is None or not any(reading.errors for reading in self._desired.readings)

    def check(self) -> Iterator[CheckResult]:
        count = counted(len(self.bundles), "bundle")
        if self._desired:
            yield from (result_of(Severity.FINDING, problem) for problem in self._desired.all_errors)
            yield from (result_of(Severity.NOTE, problem) for problem in self._desired.all_warnings)
            yield passed(f"{count} with keys, in {counted(len(self._desired.readings), 'repo')}")
            return
        faults = self._cluster.ledger.faults.values()
        yield from (result_of(Severity.FINDING, fault) for fault in faults)
        if self.bundles:
            yield passed(f"{count} in the ledger and the status objects")
        else:
            message = f"the ledger and the status objects of {self._cluster.agent_namespace} hold no bundle"
            yield note(
                DoctorReason.NO_BUNDLES,
                message,
                "Give a SOURCE or --config to check some before they are synced.",
            )

    @cached_property
    def _desired(self) -> DesiredState | None:
        """None when the input names no repo, as with Settings alone."""
        cluster = self._cluster
        found = cluster.read(cluster.flags) if cluster.flags.has_input else None
        return found if found and found.readings else None

    def _remembered(self) -> list[InventoryItem]:
        recorded = [
            Declaration(name=r.bundle, repo=r.repo, path="", namespace=r.namespace, service_account=r.account)
            for r in self._cluster.ledger.records()
            if r.keys
        ]
        reported = [
            _declared(NamespaceBundleSpec(**each["spec"])) for each in self._objects("NamespaceBundle")
        ]
        latest = {(each.repo, each.name, each.namespace): each for each in (*recorded, *reported)}
        return [InventoryItem(each) for each in latest.values() if each.namespace]

    def _objects(self, kind: str) -> Iterator[Json]:
        if self._cluster.serves(GROUP_VERSION, f"{kind.lower()}s"):
            for page in self._cluster.kube.pages(collection(self._cluster.home, kind)):
                yield from page["items"]


def _bundles_of(reading: Reading) -> Iterator[InventoryItem]:
    for each in reading.bundles:
        if each.labels or each.annotations:
            policy = reading.policy_of(each.name)
            yield InventoryItem(each, policy.require_service_account, policy.may_create_namespaces)


def _declared(spec: NamespaceBundleSpec) -> Declaration:
    return Declaration(
        name=spec.bundle,
        repo=spec.repo,
        path=spec.path,
        namespace=spec.namespace,
        service_account=spec.service_account or None,
        labels=spec.labels,
        annotations=spec.annotations,
        paused=spec.paused,
    )
