"""Seeded pods that the API server takes as valid, as a user would write them: with no default filled in.

Each begins as restricted, in one of the ways to be so, and then has a few fields set at random. The values
here are written apart from the evaluator's, so that a slip in either shows.
"""

import random

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"

CAPABILITIES = """
    AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID
    SYS_CHROOT NET_RAW NET_ADMIN SYS_ADMIN SYS_PTRACE ALL CAP_CHOWN chown net_bind_service
"""
IPV4_SYSCTLS = """
    ip_local_port_range ip_unprivileged_port_start ping_group_range tcp_syncookies ip_local_reserved_ports
    tcp_fin_timeout tcp_keepalive_time tcp_keepalive_intvl tcp_keepalive_probes tcp_rmem tcp_wmem
    tcp_notsent_lowat tcp_slow_start_after_idle ip_forward tcp_mem
"""
SYSCTLS = (
    *(f"net.ipv4.{name}" for name in IPV4_SYSCTLS.split()),
    *("kernel.shm_rmid_forced", "kernel.msgmax", "net.core.somaxconn", "net/ipv4/tcp_syncookies"),
)
SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t", "spc_t")
PROFILES = (
    {"type": "RuntimeDefault"},
    {"type": "Localhost", "localhostProfile": "mine"},
    {"type": "Unconfined"},
)
PROFILE_ANNOTATIONS = {"RuntimeDefault": "runtime/default", "Localhost": "localhost/mine"}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
CEPH = {"monitors": ["127.0.0.1:6789"]}
VOLUME_SOURCES = (
    {"configMap": {"name": "a"}},
    {"csi": {"driver": "a.example.com"}},
    {"downwardAPI": {}},
    {"emptyDir": {}},
    {"ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}},
    {"image": {"reference": "none"}},
    {"persistentVolumeClaim": {"claimName": "a"}},
    {"projected": {"sources": []}},
    {"secret": {"secretName": "a"}},
    {"awsElasticBlockStore": {"volumeID": "a"}},
    {"azureDisk": {"diskName": "a", "diskURI": "https://example.com/a.vhd"}},
    {"azureFile": {"secretName": "a", "shareName": "a"}},
    {"cephfs": CEPH},
    {"cinder": {"volumeID": "a"}},
    {"fc": {"wwids": ["a"]}},
    {"flexVolume": {"driver": "a"}},
    {"flocker": {"datasetName": "a"}},
    {"gcePersistentDisk": {"pdName": "a"}},
    {"gitRepo": {"repository": "a"}},
    {"glusterfs": {"endpoints": "a", "path": "a"}},
    {"iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:a", "lun": 0}},
    {"nfs": {"server": "127.0.0.1", "path": "/a"}},
    {"photonPersistentDisk": {"pdID": "a"}},
    {"portworxVolume": {"volumeID": "a"}},
    {"quobyte": {"registry": "127.0.0.1:7861", "volume": "a"}},
    {"rbd": {**CEPH, "image": "a"}},
    {"scaleIO": {"gateway": "a", "system": "a", "volumeName": "a", "secretRef": {"name": "a"}}},
    {"storageos": {"volumeName": "a"}},
    {"vsphereVolume": {"volumePath": "a"}},
    # The server makes an emptyDir of the first three.
    {},
    {"hostPath": None},
    {"hostpath": {"path": "/"}},
    {"emptyDir": None, "nfs": {"server": "127.0.0.1", "path": "/a"}},
)
HANDLERS = (
    *((probe,) for probe in ("livenessProbe", "readinessProbe", "startupProbe")),
    *(("lifecycle", hook) for hook in ("postStart", "preStop")),
)
NOT_ON_WINDOWS = """
    allowPrivilegeEscalation appArmorProfile capabilities privileged procMount runAsUser seccompProfile
    seLinuxOptions sysctls
"""
CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")


def generate(number):
    """The same number always gives the same pod."""
    draft = Draft(random.Random(number))
    for change in draft.random.choices(CHANGES, k=draft.pick(0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 10, 14)):
        change(draft)
    draft.make_valid()
    metadata = {"name": f"p{number}", **({"annotations": draft.annotations} if draft.annotations else {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": draft.spec}


class Draft:
    def __init__(self, source):
        self.random, self.spec, self.annotations, self.containers = source, {}, {}, []
        counts = self.pick(1, 1, 2, 3), self.pick(0, 0, 1, 2), self.pick(0, 0, 0, 0, 1, 2)
        for field, count in zip(CONTAINER_LISTS, counts, strict=True):
            for index in range(count):
                container = {"name": f"{field[:4]}-{index}", "image": "none"}
                self.spec.setdefault(field, []).append(container)
                self.containers.append(container)
        for container in self.containers:
            context(container).update(allowPrivilegeEscalation=False, capabilities={"drop": ["ALL"]})
        for field, value in (("runAsNonRoot", True), ("seccompProfile", self.pick(*PROFILES[:2]))):
            for owner in self.pick([self.spec], self.containers, [self.spec, self.container()]):
                context(owner)[field] = value

    def pick(self, *values):
        return self.random.choice(values)

    def container(self):
        return self.pick(*self.containers)

    def pod_or_container(self):
        return self.pick(self.spec, self.container())

    def lasting_container(self):
        """An ephemeral one has no port or probe, and is not there when the annotations are validated."""
        return self.pick(*self.spec["containers"], *self.spec.get("initContainers", ()))

    def set(self, target, field, *values):
        """Or leaves it out, or writes null, which means the same."""
        target[field] = self.pick(*values, *values, None)
        if target[field] is None and self.pick(True, False):
            del target[field]

    def make_valid(self):
        """Takes out what validation refuses in combination, since the server then gives no verdict."""
        system = (self.spec.get("os") or {}).get("name")
        for owner in (self.spec, *self.containers):
            for field in {"windows": NOT_ON_WINDOWS.split(), "linux": ["windowsOptions"]}.get(system, ()):
                _given(owner).pop(field, None)
        for field in ("hostPID", "hostIPC", "hostUsers") if system == "windows" else ():
            self.spec.pop(field, None)
        self._settle_host_namespaces()
        self._settle_annotations()
        for given in map(_given, self.containers):
            if given.get("privileged") and given.get("allowPrivilegeEscalation") is False:
                del given["allowPrivilegeEscalation"]

    def _settle_host_namespaces(self):
        spec, contexts = self.spec, [_given(each) for each in self.containers]
        if any(_is_host_process(each) for each in (spec, *self.containers)):
            spec["hostNetwork"] = True
            spec.pop("hostUsers", None)
            for container in self.containers:
                if "windowsOptions" in _given(container) or not _is_host_process(spec):
                    context(container)["windowsOptions"] = {"hostProcess": True}
            if not _is_host_process(spec):
                _given(spec).pop("windowsOptions", None)
        if spec.get("hostUsers") is False:
            for field in ("hostNetwork", "hostPID", "hostIPC"):
                spec.pop(field, None)
        else:
            for given in (each for each in contexts if each.get("procMount") == "Unmasked"):
                del given["procMount"]
        for field, prefix in (("hostNetwork", "net"), ("hostIPC", "kernel")):
            if spec.get(field) and (sysctls := _given(spec).get("sysctls")):
                sysctls[:] = (each for each in sysctls if not each["name"].startswith(prefix))

    def _settle_annotations(self):
        """One that stands beside a field must say the same."""
        beside = {POD_SECCOMP: _given(self.spec).get("seccompProfile")}
        for container in self.containers:
            beside[CONTAINER_SECCOMP + container["name"]] = _given(container).get("seccompProfile")
            key, profile = APP_ARMOR + container["name"], _given(container).get("appArmorProfile")
            # Any other value is copied to the container's field, and so overrides the pod's.
            is_empty = self.annotations.get(key) == ""
            beside[key] = profile or (_given(self.spec).get("appArmorProfile") if is_empty else None)
        for key in self.annotations:
            if profile := beside.get(key):
                self.annotations[key] = PROFILE_ANNOTATIONS.get(profile["type"], "unconfined")


def context(owner):
    owner["securityContext"] = _given(owner)
    return owner["securityContext"]


def _given(owner):
    return owner.get("securityContext") or {}


def _is_host_process(owner):
    return (_given(owner).get("windowsOptions") or {}).get("hostProcess")


def _in_container(field, *values):
    return lambda draft: draft.set(context(draft.container()), field, *values)


def _in_pod_or_container(field, *values):
    return lambda draft: draft.set(context(draft.pod_or_container()), field, *values)


def _in_spec(field, *values):
    return lambda draft: draft.set(draft.spec, field, *values)


def _no_context(draft):
    draft.set(draft.pod_or_container(), "securityContext", {})


def _added_capabilities(draft):
    added = draft.random.sample(CAPABILITIES.split(), draft.pick(0, 1, 1, 1, 2))
    context(draft.container())["capabilities"] = {"drop": ["ALL"], "add": added}


def _selinux(draft):
    options = {"type": draft.pick(*SELINUX_TYPES)} if draft.pick(True, True, False) else {}
    options |= draft.pick({}, {}, {"level": "s0"}, {"user": "", "role": None}, {"user": "a"}, {"role": "a"})
    context(draft.pod_or_container())["seLinuxOptions"] = options


def _sysctls(draft):
    names = draft.random.sample(SYSCTLS, draft.pick(0, 1, 1, 1, 1, 2))
    context(draft.spec)["sysctls"] = [{"name": name, "value": "1"} for name in names]


def _volume(draft, sources=VOLUME_SOURCES):
    volumes = draft.spec.setdefault("volumes", [])
    volumes.append({"name": f"volume-{len(volumes)}", **draft.pick(*sources)})


def _host_path(draft):
    _volume(draft, [{"hostPath": {"path": "/"}}])


def _port(draft):
    number = 8000 + sum(len(each.get("ports", ())) for each in draft.containers)
    port = {"containerPort": number}
    draft.set(port, "hostPort", 0, number)
    draft.lasting_container().setdefault("ports", []).append(port)


def _port_on_host_network(draft):
    draft.spec["hostNetwork"] = True
    _port(draft)


def _handler(draft):
    target = container = draft.lasting_container()
    if container["name"].startswith("init"):
        container["restartPolicy"] = "Always"
    *parents, field = draft.pick(*HANDLERS)
    for parent in parents:
        target = target.setdefault(parent, {})
    action = {"port": 80}
    draft.set(action, "host", "", "127.0.0.1", "localhost")
    target[field] = draft.pick(
        *[{"httpGet": action}, {"tcpSocket": action}] * 3, {"exec": {"command": ["a"]}}
    )


def _app_armor_annotation(draft):
    value = draft.pick("", "runtime/default", "localhost/mine", "unconfined")
    draft.annotations[APP_ARMOR + draft.lasting_container()["name"]] = value


def _seccomp_annotation(draft):
    owner = draft.pod_or_container()
    key = POD_SECCOMP if owner is draft.spec else CONTAINER_SECCOMP + draft.pick(*[owner["name"]] * 3, "gone")
    if draft.pick(True, True, False):
        _given(owner).pop("seccompProfile", None)
    draft.annotations[key] = draft.pick(
        "runtime/default", "docker/default", "localhost/mine", "unconfined", "unconfined"
    )


def _user_namespace(draft):
    draft.spec["hostUsers"] = False
    field, value = draft.pick(("procMount", "Unmasked"), ("runAsUser", 0), ("runAsNonRoot", False))
    context(draft.container() if field == "procMount" else draft.pod_or_container())[field] = value


def _unknown_field(draft):
    """The server drops these, with a warning."""
    target, field, value = draft.pick(
        (draft.spec, "hostnetwork", True),
        (draft.spec, "HostPID", True),
        (context(draft.container()), "Privileged", True),
        (draft.container(), "privileged", True),
        (context(draft.spec), "privileged", True),
        (context(draft.spec), "capabilities", {"add": ["SYS_ADMIN"]}),
        (context(draft.container()), "sysctls", [{"name": "kernel.msgmax", "value": "1"}]),
    )
    target[field] = value


def _misplaced_field(draft):
    """A container's field does nothing on the pod."""
    field = draft.pick("allowPrivilegeEscalation", "capabilities")
    context(draft.spec)[field] = context(draft.container()).pop(field, None)


CHANGES = (
    _in_container("allowPrivilegeEscalation", True, False),
    _in_container("capabilities", {}, {"drop": ["all"]}, {"drop": ["KILL", "ALL"]}, {"drop": None}),
    _in_container("capabilities", {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}, {"add": ["KILL"]}),
    _in_container("privileged", True, True, False),
    _in_container("procMount", "Default", "Unmasked"),
    _in_pod_or_container("appArmorProfile", *PROFILES),
    _in_pod_or_container("runAsNonRoot", True, False),
    _in_pod_or_container("runAsUser", 0, 1000),
    _in_pod_or_container("seccompProfile", *PROFILES),
    _in_pod_or_container("windowsOptions", {}, {"hostProcess": False}, {"hostProcess": True}),
    _in_spec("hostIPC", True, False),
    _in_spec("hostNetwork", True, False),
    _in_spec("hostPID", True, False),
    _in_spec("hostUsers", True, False),
    _in_spec("os", {"name": "windows"}, {"name": "windows"}, {"name": "linux"}),
    *[_added_capabilities, _handler, _selinux, _sysctls, _seccomp_annotation, _user_namespace] * 2,
    *[_volume] * 2,
    _app_armor_annotation,
    _host_path,
    _misplaced_field,
    _no_context,
    _port,
    _port_on_host_network,
    _unknown_field,
)
