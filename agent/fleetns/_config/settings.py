"""Settings, the one kind that is fleetns's own."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from fleetns._config.schema import Document, Flag, Model, Text, checked
from fleetns._config.syntax import Fault, label_fault, quoted
from fleetns._model.pins import Pin
from fleetns._model.problems import FleetnsError, Problem
from fleetns._podsecurity import levels
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity

API_VERSION = "fleetns.io/v1alpha1"
NAMESPACE_GLOB = "[-a-z0-9*?]{1,63}"


def _glob_fault(glob: str) -> Fault | None:
    if re.fullmatch(NAMESPACE_GLOB, glob):
        return None
    remedy = "Use at most 63 lower-case letters, digits, '-', '*' and '?'."
    return Fault(f"{quoted(glob)} is neither a namespace's name nor a glob", remedy)


# Each accepts what the Pod Security label would, and nothing.
Level = Annotated[Text, checked(lambda text: label_fault(levels.ENFORCE, text) if text else None)]
Version = Annotated[Text, checked(lambda text: label_fault(levels.ENFORCE_VERSION, text) if text else None)]
NamespaceGlob = Annotated[Text, checked(_glob_fault)]


class PinSettings(Model):
    namespaces: tuple[NamespaceGlob, ...]
    labels: dict[Text, Text]


class PodSecuritySettings(Model):
    floor: Level = ""
    floor_version: Version = ""
    exempt_namespaces: tuple[NamespaceGlob, ...] = ()
    hold_on_violations: Flag = False
    admission_configuration: Text = ""


class SettingsSpec(Model):
    create_namespaces: Flag = False
    pod_security: PodSecuritySettings = Field(default_factory=PodSecuritySettings)
    pins: tuple[PinSettings, ...] = ()


class Settings(Model):
    api_version: Text
    kind: Text
    metadata: Any = None
    """Tools such as Kustomize need a name. It means nothing here."""
    spec: SettingsSpec = Field(default_factory=SettingsSpec)

    @property
    def pins(self) -> tuple[Pin, ...]:
        return tuple(Pin(pin.namespaces, pin.labels) for pin in self.spec.pins)

    def pod_security(self, admission: ClusterAdmission | None) -> PodSecurity:
        given = self.spec.pod_security
        return PodSecurity(
            floor=given.floor or None,
            floor_version=given.floor_version or None,
            floor_exemptions=given.exempt_namespaces,
            hold_on_violations=given.hold_on_violations,
            admission=admission,
        )


def parse_settings(document: Document) -> Settings:
    settings = document.strictly(Settings)
    if problems := list(_pin_problems(settings, document)):
        raise FleetnsError(*problems)
    return settings


def _pin_problems(settings: Settings, document: Document) -> Iterator[Problem]:
    pinned: dict[tuple[str, str], str] = {}
    for index, pin in enumerate(settings.spec.pins):
        for key, value in pin.labels.items():
            path = ("spec", "pins", index, "labels", key)
            if fault := label_fault(key, value):
                yield document.problem(path, fault)
            for namespace in pin.namespaces:
                if (earlier := pinned.setdefault((namespace, key), value)) != value:
                    message = f"an earlier pin sets this label of {namespace} to {quoted(earlier)}"
                    yield document.problem(path, Fault(message, "Keep one of the two values."))
