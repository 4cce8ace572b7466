"""How workloads stand by the Pod Security Standards."""

from dataclasses import dataclass

from fleetns._model.problems import Problem


@dataclass(frozen=True, slots=True, kw_only=True)
class Violation:
    """One field that keeps a pod from a level."""

    level: str
    """`baseline` or `restricted`. What fails the first fails the second too."""
    check: str
    """Kubernetes' own id, such as `hostPathVolumes`."""
    container: str | None
    field: str
    """Within the container, or else within the pod."""
    detail: str
    """What the field is, and what would pass."""
    found_in: str | None = None
    """The pod, ReplicaSet or Job that has it, where the workload's own template does not."""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        container = f"container {self.container}: " if self.container else ""
        elsewhere = f" (in {self.found_in})" if self.found_in else ""
        return f"{container}{self.field} {self.detail}{elsewhere}"


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadViolation(Violation):
    """A violation that says whose it is."""

    namespace: str
    kind: str
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """A controller with its template and its pods, or a pod that has none."""

    kind: str
    name: str
    strictest: str
    violations: tuple[Violation, ...]

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class NamespaceAudit:
    """One namespace, with every workload in it."""

    namespace: str
    enforce: str
    """The level that is in force, or that is declared."""
    required: str
    """The level that it is held to: `enforce`, unless another was asked for."""
    version: str
    """The policy version that it was judged by."""
    exempt: bool
    """Whether the API server ignores its level, so that it always passes."""
    complete: bool
    """Whether nothing there was left unread or unchecked, so that there is no weaker workload."""
    strictest: str | None
    """That of its weakest workload. None after an error that may hide one, or if nothing was checked."""
    passes: bool | None
    """Whether every workload passes `required`. None if that is not known."""
    workloads: tuple[Workload, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit:
    """What `audit` found."""

    namespaces: tuple[NamespaceAudit, ...] = ()
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
