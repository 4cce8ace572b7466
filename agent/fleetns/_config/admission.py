"""The API server's admission configuration: its plugin entries, and Pod Security's defaults."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from fleetns._config.schema import Document, Model, Text, checked
from fleetns._config.settings import Level, Version
from fleetns._config.syntax import Fault, name_fault, namespace_fault, quoted
from fleetns._config.yaml import Map, fold
from fleetns._model.problems import FleetnsError, Problem
from fleetns._podsecurity import levels
from fleetns._podsecurity.policy import ClusterAdmission

POD_SECURITY = "PodSecurity"
_TEMPLATE = "PodSecurityAdmissionConfigurationTemplate"


def _repetition_fault(names: tuple[str, ...]) -> Fault | None:
    for name, count in Counter(names).items():
        if count > 1:
            return Fault(f"{quoted(name)} is listed twice, which the API server refuses", "Keep one.")
    return None


_Namespace = Annotated[Text, checked(namespace_fault)]
_RuntimeClass = Annotated[Text, checked(lambda name: name_fault(name, "runtime class"))]
_Username = Annotated[Text, checked(lambda name: None if name else Fault("a user name cannot be empty"))]


class Defaults(Model):
    enforce: Level = ""
    enforce_version: Version = Field(default="", alias="enforce-version")
    audit: Level = ""
    audit_version: Version = Field(default="", alias="audit-version")
    warn: Level = ""
    warn_version: Version = Field(default="", alias="warn-version")


class Exemptions(Model):
    usernames: Annotated[tuple[_Username, ...], checked(_repetition_fault)] = ()
    namespaces: Annotated[tuple[_Namespace, ...], checked(_repetition_fault)] = ()
    runtime_classes: Annotated[tuple[_RuntimeClass, ...], checked(_repetition_fault)] = ()


class _Rules(Model):
    defaults: Defaults = Field(default_factory=Defaults)
    exemptions: Exemptions = Field(default_factory=Exemptions)


class PodSecurityConfiguration(_Rules):
    api_version: Literal[
        "pod-security.admission.config.k8s.io/v1",
        "pod-security.admission.config.k8s.io/v1beta1",
        "pod-security.admission.config.k8s.io/v1alpha1",
    ]
    kind: Literal["PodSecurityConfiguration"]


class PodSecurityAdmissionConfigurationTemplate(Model):
    """Rancher writes a cluster's PodSecurityConfiguration from this."""

    api_version: Literal["management.cattle.io/v3"]
    kind: Literal["PodSecurityAdmissionConfigurationTemplate"]
    metadata: Any = None
    description: Any = None
    configuration: _Rules


class _PluginField(Model):
    name: Text
    path: Text = ""
    configuration: Any = None


class AdmissionConfiguration(Model):
    api_version: Literal["apiserver.config.k8s.io/v1", "apiserver.k8s.io/v1alpha1"]
    kind: Literal["AdmissionConfiguration"]
    plugins: tuple[_PluginField, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class PluginEntry:
    """One entry of `plugins`, with its `path` followed."""

    name: str
    position: int | None
    """Its index in `plugins`. None when the file has only Pod Security's configuration."""
    file: Path
    line: int | None
    configuration: Document | None = None
    """`.value` is the content, and `.problem()` places a fault at a field's file and line."""
    configuration_file: Path | None = None
    """Where `path` leads, unless an inline configuration makes the server ignore it."""
    problems: tuple[Problem, ...] = ()
    """Why its file could not be read, or what is wrong with a PodSecurityConfiguration."""

    @property
    def api_version(self) -> str | None:
        """That of its configuration."""
        value = self.configuration.value if self.configuration else None
        version = fold(value).get("apiversion") if isinstance(value, Map) else None
        return version if isinstance(version, str) else None


def pod_security_entry(entries: Iterable[PluginEntry]) -> PluginEntry | None:
    """The entry that the API server goes by: the first of that name."""
    return next((entry for entry in entries if entry.name == POD_SECURITY), None)


def is_bare(document: Document) -> bool:
    """Whether it is Pod Security's own configuration, with no list of plugins around it."""
    return _kind(document) in ("PodSecurityConfiguration", _TEMPLATE)


def _kind(document: Document) -> Any:
    return fold(document.value).get("kind") if isinstance(document.value, Map) else None


def _rules(document: Document) -> _Rules:
    if _kind(document) == _TEMPLATE:
        return document.strictly(PodSecurityAdmissionConfigurationTemplate).configuration
    return document.strictly(PodSecurityConfiguration)


def cluster_admission(entry: PluginEntry | None) -> ClusterAdmission:
    if entry and entry.problems:
        raise FleetnsError(*entry.problems)
    if entry is None or entry.configuration is None:
        return ClusterAdmission()
    parsed = _rules(entry.configuration)
    defaults = parsed.defaults.model_dump(by_alias=True)
    return ClusterAdmission(
        {levels.PREFIX + name: value for name, value in defaults.items() if value},
        frozenset(parsed.exemptions.namespaces),
        frozenset(parsed.exemptions.runtime_classes),
    )
