"""The NamespaceBundle and NamespaceRepo objects. A test holds the CRDs to these models."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

GROUP_VERSION = "fleetns.io/v1alpha1"
_VIOLATIONS = frozenset({"violations", "omittedViolations"})
LATER_FIELDS = (_VIOLATIONS, _VIOLATIONS | {"origins", "notes", "omittedNotes", "managedBy", "dryRun"})
"""What each earlier edition of the CRDs lacks, back to that of 0.1.0. A server that has it drops these."""


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, alias_generator=to_camel, populate_by_name=True)

    def wire(self) -> dict[str, object]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Condition(Part):
    type: str
    status: str
    reason: str
    message: str
    observed_generation: int = 0
    last_transition_time: str = ""


class Note(Part):
    """An error, warning or wait, with its reason. One that names no namespace may be about any."""

    bundle: str = ""
    namespace: str = ""
    reason: str
    message: str


class Status(Part):
    observed_generation: int = 0
    warnings: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    conditions: tuple[Condition, ...] = ()


class KeyOrigin(Part):
    field: str
    key: str
    file: str | None = None
    line: int | None = None
    customization: str | None = None


class NamespaceBundleSpec(Part):
    repo: str
    bundle: str
    path: str = ""
    namespace: str = ""
    service_account: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    paused: bool = False
    keep_resources: bool = False
    origins: tuple[KeyOrigin, ...] = ()


class OutstandingChange(Part):
    namespace: str
    field: str
    key: str
    action: str
    old: str | None = None
    new: str | None = None
    pod_security: str | None = None


class ReportedViolation(Part):
    namespace: str
    kind: str
    name: str
    level: str
    check: str
    container: str | None = None
    field: str
    detail: str
    found_in: str | None = None


class NamespaceBundleStatus(Status):
    last_attempted_revision: str = ""
    last_applied_revision: str = ""
    identity: str = ""
    held_labels: tuple[str, ...] = ()
    held_annotations: tuple[str, ...] = ()
    changes: tuple[OutstandingChange, ...] = ()
    violations: tuple[ReportedViolation, ...] = ()
    omitted_violations: int = 0


class NamespaceRepoSpec(Part):
    repo: str
    source: str = ""
    branch: str = ""
    revision: str = ""


class NamespaceRepoStatus(Status):
    revision: str = ""
    bundles: int | None = None
    ready_bundles: int | None = None
    held_prunes: tuple[str, ...] = ()
    omitted_notes: int = 0
    managed_by: str = ""
    dry_run: bool = False
