"""What Pod Security labels come to on one cluster, and how low a bundle may take them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetns._model.pins import matches_any
from fleetns._podsecurity.levels import (
    ENFORCE,
    ENFORCE_VERSION,
    LEVEL_LABELS,
    LEVELS,
    WARN,
    WARN_VERSION,
    strictness,
)


@dataclass(frozen=True, slots=True)
class ClusterAdmission:
    """The API server's own PodSecurityConfiguration."""

    defaults: Mapping[str, str] = field(default_factory=dict)
    """By full label name."""
    exempt_namespaces: frozenset[str] = frozenset()
    exempt_runtime_classes: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, kw_only=True)
class PodSecurity:
    floor: str | None = None
    floor_version: str | None = None
    floor_exemptions: tuple[str, ...] = ()
    """Namespace globs."""
    hold_on_violations: bool = False
    admission: ClusterAdmission | None = None
    """None when the operator has not supplied it; Kubernetes' built-in defaults are then assumed."""

    def default(self, label: str) -> str:
        configured = self.admission.defaults.get(label) if self.admission else None
        return configured or ("privileged" if label in LEVEL_LABELS else "latest")

    @property
    def exempt_runtime_classes(self) -> frozenset[str]:
        return self.admission.exempt_runtime_classes if self.admission else frozenset()

    def ignores(self, namespace: str) -> bool:
        """Whether the API server exempts the namespace, so that its labels do nothing."""
        return self.admission is not None and namespace in self.admission.exempt_namespaces

    def effective(self, label: str, labels: Mapping[str, str]) -> str:
        """The value that the API server goes by."""
        if label in labels:
            return labels[label]
        if label in (WARN, WARN_VERSION) and self._warn_follows_enforce(labels):
            return self.effective(ENFORCE if label == WARN else ENFORCE_VERSION, labels)
        return self.default(label)

    def floor_of(self, namespace: str, label: str) -> str | None:
        if self.ignores(namespace) or matches_any(namespace, self.floor_exemptions):
            return None
        return {ENFORCE: self.floor, ENFORCE_VERSION: self.floor_version}.get(label)

    def breaks_floor(
        self, namespace: str, label: str, old: str | None, new: str | None, *, creating: bool = False
    ) -> bool:
        """Whether taking a label from `old` to `new` (None is absent) lowers it to below its floor."""
        floor = self.floor_of(namespace, label)
        if floor is None:
            return False
        before, after = (strictness(label, self.default(label) if v is None else v) for v in (old, new))
        if after >= strictness(label, floor):
            return False
        # The real default may be stricter than the assumed one, and then this would lower it.
        opens_unknown_default = self.admission is None and old is None and new == "privileged"
        return creating or after < before or opens_unknown_default

    def _warn_follows_enforce(self, labels: Mapping[str, str]) -> bool:
        enforce = labels.get(ENFORCE, "")
        return (
            WARN not in labels
            and enforce in LEVELS
            and strictness(ENFORCE, enforce) > strictness(WARN, self.default(WARN))
        )
