"""An API server's admission flags and file, judged for one version of Kubernetes. Needs no cluster."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fleetns._config.admission import POD_SECURITY, PluginEntry
from fleetns._config.schema import Document
from fleetns._config.syntax import Fault, closest, quoted
from fleetns._doctor.plugins import NEWEST, OLDEST, PLUGINS, POD_SECURITY_VERSIONS
from fleetns._doctor.remarks import Check, CheckResult, Severity, finding, note, passed, result_of, unchecked
from fleetns._model.problems import FleetnsError, usage
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._model.text import counted
from fleetns._sources.configuration import load_admission_file

_ENABLE, _DISABLE = "--enable-admission-plugins", "--disable-admission-plugins"


@dataclass(frozen=True, slots=True, kw_only=True)
class AdmissionFlags:
    file: Path | None = None
    enable: Sequence[str] = ()
    disable: Sequence[str] = ()

    def __post_init__(self) -> None:
        for verb, names in (("enable", self.enable), ("disable", self.disable)):
            if isinstance(names, str):
                raise usage(f"{verb}_admission_plugins takes a list", "Put the names in brackets.")

    def checks(self, version: str) -> dict[str, Check]:
        minor = _minor_of(version)
        checks: dict[str, Check] = {}
        if self.enable or self.disable:
            checks["admission-plugins"] = partial(_check_lists, self, minor)
        if self.file:
            checks["admission-configuration"] = partial(_check_file, self.file, self.disable, minor)
        return checks


def _minor_of(version: str) -> int:
    if match := re.fullmatch(r"v?1\.([0-9]{1,3})(\.[0-9]+)?([-+].*)?", version.strip()):
        return int(match[1])
    raise usage(f"{quoted(version)} is not a Kubernetes version", "Write it as 1.34 or v1.34.3.")


def _coverage(minor: int) -> Iterator[CheckResult]:
    if not OLDEST <= minor <= NEWEST:
        yield unchecked(
            DoctorReason.VERSION_UNKNOWN,
            f"fleetns knows the plugins of Kubernetes 1.{OLDEST} to 1.{NEWEST}, and 1.{minor} may differ",
            "Compare the names with those in `kube-apiserver --help`.",
        )


def _check_lists(flags: AdmissionFlags, minor: int) -> Iterator[CheckResult]:
    yield from _coverage(minor)
    for index, name in enumerate(flags.enable):
        yield from _check_use(name, minor, field=f"{_ENABLE}[{index}]")
    for index, name in enumerate(flags.disable):
        yield from _check_disabled(name, minor, flags.enable, field=f"{_DISABLE}[{index}]")
    yield passed(f"{len(flags.enable)} enabled and {len(flags.disable)} disabled, as 1.{minor} allows")


def _check_disabled(name: str, minor: int, enabled: Sequence[str], **place: Any) -> Iterator[CheckResult]:
    plugin = PLUGINS.get(name)
    if plugin and name == "PodSecurityPolicy" and not plugin.is_in(minor):
        # Cluster managers want it listed as disabled before the upgrade that removes it, and drop it then.
        message = f"{name} is gone from 1.{plugin.removed}, and kube-apiserver itself refuses the name"
        yield note(
            DoctorReason.PLUGIN_GONE,
            message,
            "Remove it, unless your cluster manager filters it out.",
            **place,
        )
    elif faults := list(_check_name(name, minor, **place)):
        yield from faults
    elif plugin and plugin.required:
        message = f"{name} is required, and must not be disabled"
        yield finding(DoctorReason.PLUGIN_REQUIRED, message, "Remove it from this list.", **place)
    if name in enabled:
        message = f"{quoted(name)} is both enabled and disabled, which the API server refuses"
        yield finding(DoctorReason.PLUGIN_CONFLICT, message, "Remove it from one list.", **place)


def _check_use(name: str, minor: int, **place: Any) -> Iterator[CheckResult]:
    yield from _check_name(name, minor, **place)
    if name in PLUGINS and PLUGINS[name].forbidden and PLUGINS[name].is_in(minor):
        message = f"{name} is forbidden: it refuses pods that the restricted level asks for"
        yield finding(DoctorReason.PLUGIN_FORBIDDEN, message, "Remove it, and rely on PodSecurity.", **place)


def _check_name(name: str, minor: int, **place: Any) -> Iterator[CheckResult]:
    plugin = PLUGINS.get(name)
    if plugin is None:
        meant = closest(name, PLUGINS, cutoff=0.8)
        if meant or OLDEST <= minor <= NEWEST:
            remedy = f"Did you mean {meant}?" if meant else "Remove it."
            yield finding(
                DoctorReason.PLUGIN_UNKNOWN, f"{quoted(name)} is not an admission plugin", remedy, **place
            )
        else:
            yield unchecked(
                DoctorReason.PLUGIN_UNKNOWN, f"fleetns does not know the plugin {quoted(name)}", **place
            )
    elif not plugin.is_in(minor):
        when = f"came in 1.{plugin.added}" if minor < plugin.added else f"was removed in 1.{plugin.removed}"
        yield finding(
            DoctorReason.PLUGIN_NOT_IN_VERSION,
            f"{name} is not in 1.{minor}: it {when}",
            "Remove it.",
            **place,
        )


def _check_file(file: Path, disabled: Sequence[str], minor: int) -> Iterator[CheckResult]:
    yield from _coverage(minor)
    try:
        entries = load_admission_file(file)
    except FleetnsError as error:
        if error.problems[0].reason == Reason.UNREADABLE:
            raise
        yield from (result_of(Severity.FINDING, problem) for problem in error.problems)
        yield unchecked(
            Reason.INVALID, "its entries are not read until the file itself is valid", file=str(file)
        )
        return
    seen = set()
    for entry in entries:
        field = "kind" if entry.position is None else f"plugins[{entry.position}].name"
        place: dict[str, Any] = {"file": str(file), "line": entry.line, "field": field}
        yield from _check_use(entry.name, minor, **place)
        if entry.name in seen:
            message = f"the API server goes by the first entry for {quoted(entry.name)}, and ignores this one"
            yield finding(DoctorReason.PLUGIN_REPEATED, message, "Keep one.", **place)
        seen.add(entry.name)
        if entry.name in disabled:
            yield note(
                DoctorReason.PLUGIN_DISABLED, f"{quoted(entry.name)} is configured, but disabled", **place
            )
        yield from _check_entry(entry, minor)
    yield passed(f"{file} suits 1.{minor}, with {counted(len(entries), 'plugin')}")


def _check_entry(entry: PluginEntry, minor: int) -> Iterator[CheckResult]:
    plugin, document = PLUGINS.get(entry.name), entry.configuration
    if document is None:
        place = {"file": str(entry.file), "line": entry.line, "field": f"plugins[{entry.position}].path"}
        for problem in entry.problems:
            yield result_of(Severity.FINDING, problem, message=f"{problem.place}: {problem.message}", **place)
        return
    kubeconfigs = [] if plugin is None or plugin.takes_kubeconfig else list(_kubeconfigs(document.value))
    strays = [
        _fault_at(
            document,
            path,
            DoctorReason.KUBECONFIG_NOT_TAKEN,
            f"{entry.name} takes no kubeconfig",
            "Remove it.",
        )
        for path in kubeconfigs
    ]
    yield from strays
    named = {stray.remark.field for stray in strays}
    yield from (
        result_of(Severity.FINDING, problem) for problem in entry.problems if problem.field not in named
    )
    if plugin and not plugin.is_configurable_in(minor) and not strays:
        message = f"{entry.name} takes no configuration, so this does nothing"
        yield _fault_at(document, (), DoctorReason.CONFIGURATION_NOT_TAKEN, message, "Remove the entry.")
    if entry.name == POD_SECURITY and minor < (
        since := POD_SECURITY_VERSIONS.get(entry.api_version or "", 0)
    ):
        readable = [version for version, first in POD_SECURITY_VERSIONS.items() if first <= minor]
        message = f"Kubernetes 1.{minor} cannot read {entry.api_version}, which came in 1.{since}"
        remedy = f"Use {readable[0]}." if readable else "Upgrade Kubernetes."
        yield _fault_at(document, ("apiVersion",), DoctorReason.VERSION_UNREADABLE, message, remedy)


def _fault_at(
    document: Document, path: tuple[str, ...], reason: DoctorReason, message: str, remedy: str
) -> CheckResult:
    return result_of(Severity.FINDING, document.problem(path, Fault(message, remedy)), reason=reason)


def _kubeconfigs(value: object, depth: int = 2) -> Iterator[tuple[str, ...]]:
    """Plugins have the field at the top or, like ImagePolicyWebhook, one level down."""
    if depth and isinstance(value, dict):
        for key, child in value.items():
            if key.lower().startswith("kubeconfig"):
                yield (key,)
            else:
                yield from ((key, *rest) for rest in _kubeconfigs(child, depth - 1))
