"""Listing the workloads of the namespaces whose level is to be stricter. fleetns does this as itself."""

from collections.abc import Collection, Mapping, Set
from concurrent.futures import Executor

from fleetns._kube.client import ApiError, Kube
from fleetns._kube.workloads import list_workloads, server_version
from fleetns._plan.violations import LevelVersion, WorkloadCheck, violations_of
from fleetns._podsecurity.evaluator import Locator, policy_version
from fleetns._podsecurity.pods import Json, dig
from fleetns._podsecurity.workloads import WorkloadKind, Workloads

MOST_ONE_BY_ONE = 32
"""A namespace takes a request for each kind. For more than this many, the whole cluster is listed once."""

_RULES_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"


def check_workloads(
    kube: Kube, pool: Executor, wanted: Mapping[str, LevelVersion], exempt_runtime_classes: Set[str]
) -> dict[str, WorkloadCheck]:
    """By namespace. A request that fails is told of in the checks that needed it."""
    try:
        server = server_version(kube)
        minors = {name: policy_version(each.version, server) for name, each in wanted.items()}
        everywhere = _Listing(kube, minors, exempt_runtime_classes) if len(wanted) > MOST_ONE_BY_ONE else None
    except ApiError as error:
        return {name: WorkloadCheck(each, failure=error.message) for name, each in wanted.items()}

    def check(name: str) -> WorkloadCheck:
        try:
            listing = everywhere
            if not listing or (listing.forbidden and _may_list_any(kube, name, listing.forbidden)):
                listing = _Listing(kube, minors, exempt_runtime_classes, name)
        except ApiError as error:
            return WorkloadCheck(wanted[name], failure=error.message)
        violations = tuple(violations_of(name, listing.of(name), wanted[name].level))
        forbidden = tuple(kind.plural for kind in listing.forbidden)
        return WorkloadCheck(wanted[name], minors[name], violations, forbidden)

    return dict(zip(wanted, pool.map(check, wanted), strict=True))


class _Listing(Workloads):
    """Of one namespace or all. It judges only what is in a namespace of `minors`, and may yet make a pod."""

    def __init__(
        self, kube: Kube, minors: Mapping[str, int], exempt_classes: Set[str], namespace: str | None = None
    ) -> None:
        super().__init__(minors.__getitem__, exempt_classes)
        self._minors = minors
        self.forbidden = list(list_workloads(kube, self, namespace))

    def add(self, kind: WorkloadKind, resource: Json, namespace: str, locate: Locator | None = None) -> None:
        if namespace in self._minors:
            # Without its template, a Job still links the pods that it has left to their CronJob.
            is_spent = kind.name == "Job" and _has_finished(resource)
            super().add(kind, {"metadata": resource["metadata"]} if is_spent else resource, namespace, locate)


def _has_finished(job: Json) -> bool:
    conditions = dig(job, "status", "conditions") or ()
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)


def _may_list_any(kube: Kube, namespace: str, kinds: Collection[WorkloadKind]) -> bool:
    """A Role there may grant what is refused across the cluster. This spares a refusal for each kind."""
    try:
        review = kube.request("POST", _RULES_REVIEWS, {"spec": {"namespace": namespace}}, fenced=False).body
    except ApiError as error:
        if error.status != 403:
            raise
        return True
    rules = dig(review, "status", "resourceRules") or ()
    # An authorizer that cannot list its rules, such as a webhook, may allow anything.
    return bool(dig(review, "status", "incomplete")) or any(_allows(r, k) for r in rules for k in kinds)


def _allows(rule: Json, kind: WorkloadKind) -> bool:
    needed = {"verbs": "list", "apiGroups": kind.group, "resources": kind.plural}
    return all({"*", value}.intersection(rule.get(part) or ()) for part, value in needed.items())
