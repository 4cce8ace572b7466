"""What each namespace is held to, and how its workloads then stand."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field

from fleetns._config.syntax import listed
from fleetns._model.audits import Audit, NamespaceAudit
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._podsecurity.checks import NEWEST
from fleetns._podsecurity.evaluator import policy_version
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LEVELS, strictness
from fleetns._podsecurity.policy import PodSecurity
from fleetns._podsecurity.workloads import Workloads


@dataclass(frozen=True, slots=True, kw_only=True)
class Standards:
    policy: PodSecurity = field(default_factory=PodSecurity)
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By namespace."""
    level: str | None = None
    version: str | None = None
    """These two stand in for every namespace's labels."""
    server: int | None = None
    """The API server's minor, which caps the version."""

    def workloads(self) -> Workloads:
        """Empty, and ready to judge each namespace at its version."""
        return Workloads(self._version_of, self.policy.exempt_runtime_classes)

    def audit(
        self, workloads: Workloads, names: Set[str], unread: Set[str], unchecked: Set[str] = frozenset()
    ) -> Audit:
        """An error may hide workloads in the `unread` namespaces, and a chart or the like in `unchecked`."""
        namespaces = tuple(self._judged(name, workloads, unread, unchecked) for name in sorted(names))
        warnings = (*self._about_versions(namespaces), *_about_rollbacks(namespaces, workloads))
        return Audit(namespaces=namespaces, warnings=warnings)

    def _version_of(self, namespace: str) -> int:
        label = self.version or self.policy.effective(ENFORCE_VERSION, self.labels.get(namespace, {}))
        return policy_version(label, self.server)

    def _judged(
        self, name: str, workloads: Workloads, unread: Set[str], unchecked: Set[str]
    ) -> NamespaceAudit:
        found, exempt = workloads.of(name), self.policy.ignores(name)
        enforce = LEVELS[int(strictness(ENFORCE, self.policy.effective(ENFORCE, self.labels.get(name, {}))))]
        required = self.level or enforce
        strictest = min((each.strictest for each in found), key=LEVELS.index, default=LEVELS[-1])
        complete = name not in unread and name not in unchecked
        is_known = complete or strictest == LEVELS[0] or (bool(found) and name not in unread)
        passes: bool | None = exempt or LEVELS.index(strictest) >= LEVELS.index(required)
        if passes and not (complete or exempt or required == LEVELS[0]):
            passes = None
        return NamespaceAudit(
            namespace=name,
            enforce=enforce,
            required=required,
            version=f"v1.{min(self._version_of(name), NEWEST)}",
            exempt=exempt,
            complete=complete,
            strictest=strictest if is_known else None,
            passes=passes,
            workloads=found,
        )

    def _about_versions(self, namespaces: Iterable[NamespaceAudit]) -> Iterator[Problem]:
        versions = {self._version_of(each.namespace) for each in namespaces}
        for version in sorted(each for each in versions if each > NEWEST):
            yield Problem(
                message=f"v1.{version} is judged as v1.{NEWEST}, the newest version that fleetns knows",
                remedy="It may have checks that are not made here. Upgrade fleetns.",
                reason=Reason.NEWER_VERSION,
            )
        if (
            self.server
            and self.version not in (None, "latest")
            and policy_version(self.version) > self.server
        ):
            message = (
                f"--version {self.version} is judged as v1.{self.server}, as this cluster would judge it"
            )
            remedy = "To look ahead of the cluster, pipe `kubectl get -o json` into `fleetns audit -f -`."
            yield Problem(message=message, remedy=remedy, reason=Reason.NEWER_VERSION)


def _about_rollbacks(namespaces: Iterable[NamespaceAudit], workloads: Workloads) -> Iterator[Problem]:
    for each in namespaces:
        level = LEVELS.index(each.strictest or each.required)
        earlier = workloads.earlier_revisions(each.namespace)
        if names := [str(old) for old in earlier if LEVELS.index(old.strictest) < level and not each.exempt]:
            yield Problem(
                message=f"an earlier revision of {listed(names)} does not pass {LEVELS[level]}",
                remedy="That matters only for a rollback, whose pods that level would refuse.",
                reason=Reason.ROLLBACK_REFUSED,
                namespace=each.namespace,
            )
