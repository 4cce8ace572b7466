"""The checks of the Pod Security Standards. A policy version is given by its minor: 30 is v1.30."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from fleetns._podsecurity.pods import FieldPath, Part, Pod, dig

NEWEST = 37
"""The last version whose changes are here."""

# By the version that first allows them.
SYSCTLS: Mapping[str, int] = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
    "net.ipv4.tcp_notsent_lowat": 37,
    "net.ipv4.tcp_slow_start_after_idle": 37,
}
SELINUX_TYPES: Mapping[str, int] = {
    "container_t": 0,
    "container_init_t": 0,
    "container_kvm_t": 0,
    "container_engine_t": 31,
}
_DEFAULT_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_SAFE_VOLUMES = (
    *("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim"),
    *("projected", "secret"),
)
# The server drops a field that it does not know, and makes an emptyDir of a volume with no source.
_OTHER_VOLUMES = frozenset(
    {"awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "fc", "flexVolume", "flocker"}
    | {"gcePersistentDisk", "gitRepo", "glusterfs", "hostPath", "iscsi", "nfs", "photonPersistentDisk"}
    | {"portworxVolume", "quobyte", "rbd", "scaleIO", "storageos", "vsphereVolume"}
)
_PROFILE_TYPES = ("RuntimeDefault", "Localhost")
_HANDLERS = (
    *((probe,) for probe in ("livenessProbe", "readinessProbe", "startupProbe")),
    *(("lifecycle", hook) for hook in ("postStart", "preStop")),
)
_APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
_SECCOMP_ANNOTATION = "seccomp.security.alpha.kubernetes.io/"


class Finding(NamedTuple):
    container: str | None
    field: str
    detail: str
    path: FieldPath
    """From the pod's root, with positions, for finding the line."""


Rule = Callable[[Pod, int], Iterable[Finding]]


class Check(NamedTuple):
    id: str
    level: str
    rule: Rule
    since: int = 0
    overrides: str = ""
    """The baseline check that it stands in for, at `restricted`."""
    spares_windows_since: int | None = None
    spares_user_namespaces_since: int | None = None


def _app_armor(pod: Pod, _: int) -> Iterator[Finding]:
    yield from _profiles(pod, "appArmorProfile")
    for key, value in pod.annotations.items():
        if key.startswith(_APPARMOR_ANNOTATION) and value:
            yield from _annotated_profile(key, value, "runtime/default")


def _default_capabilities(pod: Pod, _: int) -> Iterator[Finding]:
    return _added_capabilities(pod, _DEFAULT_CAPABILITIES)


def _host_namespaces(pod: Pod, _: int) -> Iterator[Finding]:
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if pod.spec.fields.get(field):
            yield _finding(pod.spec, (field,), "is true, and must be false or unset")


def _host_path_volumes(pod: Pod, _: int) -> Iterator[Finding]:
    return _volumes(pod, frozenset({"hostPath"}), "another kind of volume")


def _host_ports(pod: Pod, _: int) -> Iterator[Finding]:
    for container in pod.containers:
        for index, port in enumerate(container.fields.get("ports") or ()):
            path = ("ports", index, "hostPort")
            # A pod on the host's network gets each containerPort as its hostPort.
            if pod.spec.fields.get("hostNetwork") and (number := port.get("containerPort")):
                yield _finding(container, path, f"is {number} through hostNetwork, and must be 0 or unset")
            elif number := port.get("hostPort"):
                yield _finding(container, path, f"is {number}, and must be 0 or unset")


def _host_probes(pod: Pod, _: int) -> Iterator[Finding]:
    for container in pod.containers:
        for handler in (each for each in _HANDLERS if each[0] in container.fields):
            for path in ((*handler, action, "host") for action in ("httpGet", "tcpSocket")):
                if host := dig(container.fields, *path):
                    yield _finding(container, path, f"is {_shown(host)}, and must be unset")


def _privileged(pod: Pod, _: int) -> Iterator[Finding]:
    return _one_of(pod.containers, ("privileged",), (False, None))


def _proc_mount(pod: Pod, _: int) -> Iterator[Finding]:
    return _one_of(pod.containers, ("procMount",), ("Default", None))


def _se_linux(pod: Pod, version: int) -> Iterator[Finding]:
    parts = [part for part in pod.parts if "seLinuxOptions" in part.context]
    types = (name for name, since in SELINUX_TYPES.items() if since <= version)
    yield from _one_of(parts, ("seLinuxOptions", "type"), (*types, "", None))
    yield from _one_of(parts, ("seLinuxOptions", "user"), ("", None))
    yield from _one_of(parts, ("seLinuxOptions", "role"), ("", None))


def _confined_seccomp(pod: Pod, version: int) -> Iterator[Finding]:
    if version >= 19:
        yield from _profiles(pod, "seccompProfile")
        return
    of_containers = (f"container.{_SECCOMP_ANNOTATION}{each.container}" for each in pod.containers)
    for key in (f"{_SECCOMP_ANNOTATION}pod", *of_containers):
        if key in pod.annotations:
            yield from _annotated_profile(key, pod.annotations[key], "runtime/default", "docker/default")


def _sysctls(pod: Pod, version: int) -> Iterator[Finding]:
    for index, sysctl in enumerate(pod.spec.context.get("sysctls") or ()):
        since = SYSCTLS.get(name := sysctl.get("name", ""))
        if since is None or since > version:
            later = f", or the policy version be v1.{since} or later" if since else ""
            path = ("securityContext", "sysctls", index, "name")
            yield _finding(pod.spec, path, f"is {_shown(name)}, which must be removed{later}")


def _host_process(pod: Pod, _: int) -> Iterator[Finding]:
    return _one_of(pod.parts, ("windowsOptions", "hostProcess"), (False, None))


def _no_escalation(pod: Pod, _: int) -> Iterator[Finding]:
    return _one_of(pod.containers, ("allowPrivilegeEscalation",), (False,))


def _dropped_capabilities(pod: Pod, _: int) -> Iterator[Finding]:
    for container in pod.containers:
        if "ALL" not in (dropped := dig(container.context, "capabilities", "drop") or ()):
            detail = f"is {_shown(dropped or None)}, and must include ALL"
            yield _finding(container, ("securityContext", "capabilities", "drop"), detail)
    yield from _added_capabilities(pod, ("NET_BIND_SERVICE",))


def _safe_volumes(pod: Pod, _: int) -> Iterator[Finding]:
    return _volumes(pod, _OTHER_VOLUMES, _either(_SAFE_VOLUMES))


def _non_root(pod: Pod, _: int) -> Iterator[Finding]:
    return _required(pod, ("runAsNonRoot",), (True,))


def _non_root_user(pod: Pod, _: int) -> Iterator[Finding]:
    for part in pod.parts:
        if part.context.get("runAsUser") == 0:
            yield _finding(part, ("securityContext", "runAsUser"), "is 0, and must be another user or unset")


def _required_seccomp(pod: Pod, _: int) -> Iterator[Finding]:
    return _required(pod, ("seccompProfile", "type"), _PROFILE_TYPES)


CHECKS = (
    Check("appArmorProfile", "baseline", _app_armor),
    Check("capabilities_baseline", "baseline", _default_capabilities),
    Check("hostNamespaces", "baseline", _host_namespaces),
    Check("hostPathVolumes", "baseline", _host_path_volumes),
    Check("hostPorts", "baseline", _host_ports),
    Check("hostProbesAndHostLifecycle", "baseline", _host_probes, since=34),
    Check("privileged", "baseline", _privileged),
    Check("procMount", "baseline", _proc_mount, spares_user_namespaces_since=35),
    Check("seLinuxOptions", "baseline", _se_linux),
    Check("seccompProfile_baseline", "baseline", _confined_seccomp),
    Check("sysctls", "baseline", _sysctls),
    Check("windowsHostProcess", "baseline", _host_process),
    Check("allowPrivilegeEscalation", "restricted", _no_escalation, since=8, spares_windows_since=25),
    Check(
        "capabilities_restricted",
        "restricted",
        _dropped_capabilities,
        since=22,
        overrides="capabilities_baseline",
        spares_windows_since=25,
    ),
    Check("procMount_restricted", "restricted", _proc_mount, since=35, overrides="procMount"),
    Check("restrictedVolumes", "restricted", _safe_volumes, overrides="hostPathVolumes"),
    Check("runAsNonRoot", "restricted", _non_root, spares_user_namespaces_since=35),
    Check("runAsUser", "restricted", _non_root_user, since=23, spares_user_namespaces_since=35),
    Check(
        "seccompProfile_restricted",
        "restricted",
        _required_seccomp,
        since=19,
        overrides="seccompProfile_baseline",
        spares_windows_since=25,
    ),
)


def _one_of(parts: Iterable[Part], path: tuple[str, ...], allowed: tuple[object, ...]) -> Iterator[Finding]:
    """A field of the securityContext. None is unset."""
    for part in parts:
        if (value := dig(part.context, *path)) not in allowed:
            detail = f"is {_shown(value)}, and must be {_either(each for each in allowed if each != '')}"
            yield _finding(part, ("securityContext", *path), detail)


def _required(pod: Pod, path: tuple[str, ...], allowed: tuple[object, ...]) -> Iterator[Finding]:
    """A field that the pod may set for all its containers."""
    unset = [part for part in pod.parts if dig(part.context, *path) is None]
    yield from _one_of((part for part in pod.parts if part not in unset), path, allowed)
    if len(unset) > 1 and unset[0] is pod.spec:
        detail = f"is unset, and must be {_either(allowed)}, here or in every container"
        yield _finding(pod.spec, ("securityContext", *path), detail)


def _profiles(pod: Pod, field: str) -> Iterator[Finding]:
    parts = (part for part in pod.parts if part.context.get(field) is not None)
    return _one_of(parts, (field, "type"), _PROFILE_TYPES)


def _annotated_profile(key: str, value: str, *allowed: str) -> Iterator[Finding]:
    if value not in allowed and not value.startswith("localhost/"):
        detail = f"is {_shown(value)}, and must be {_either((*allowed, 'localhost/*', None))}"
        yield Finding(None, f"metadata.annotations[{key}]", detail, ("metadata", "annotations", key))


def _added_capabilities(pod: Pod, allowed: tuple[str, ...]) -> Iterator[Finding]:
    for container in pod.containers:
        added = dig(container.context, "capabilities", "add") or ()
        if extra := [name for name in added if name not in allowed]:
            detail = f"has {_shown(extra)}, and may have only {', '.join(allowed)}"
            yield _finding(container, ("securityContext", "capabilities", "add"), detail)


def _volumes(pod: Pod, forbidden: frozenset[str], instead: str) -> Iterator[Finding]:
    for index, volume in enumerate(pod.spec.fields.get("volumes") or ()):
        for source in (each for each in volume if each in forbidden and volume[each] is not None):
            field = f"spec.volumes[{volume.get('name', '')}].{source}"
            yield Finding(None, field, f"is set, and must give way to {instead}", ("spec", "volumes", index))


def _finding(part: Part, path: FieldPath, detail: str) -> Finding:
    # No positions: admission may add to a list, and a pod would then differ from its template.
    names = (step for step in path if isinstance(step, str))
    field = ".".join(("spec", *names) if part.container is None else names)
    return Finding(part.container, field, detail, (*part.path, *path))


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    return "unset" if value is None else value if isinstance(value, str) and value else json.dumps(value)


def _either(values: Iterable[object]) -> str:
    *first, last = map(_shown, values)
    return f"{', '.join(first)} or {last}" if first else last
