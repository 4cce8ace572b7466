"""The fields of a manifest that Pod Security looks at, with the types that the API server insists on."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, Strict, model_validator

from fleetns._config.scalars import Unquoted
from fleetns._config.schema import Flag, Model, Text, checked
from fleetns._config.syntax import Fault, namespace_fault


def _whole(value: Any) -> Any:
    """Helm prints a large user id as `1.00065e+09`, which the server takes."""
    number = value.value if isinstance(value, Unquoted) else value
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _no_containers(containers: tuple[Any, ...]) -> Fault | None:
    return None if containers else Fault("a pod needs a container", "Add one.")


_Whole = Annotated[int, Strict(), BeforeValidator(_whole)]


class _Exact(Model):
    """Unlike Fleet, the API server drops a field whose name is in the wrong case."""

    @model_validator(mode="before")
    @classmethod
    def _match_names(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return {name: each for name, each in value.items() if each is not None}


class _Named(_Exact):
    name: Text = ""


class _Profile(_Exact):
    type: Text = ""


class _SELinux(_Profile):
    user: Text = ""
    role: Text = ""


class _Windows(_Exact):
    host_process: Flag = False


class _Capabilities(_Exact):
    add: tuple[Text, ...] = ()
    drop: tuple[Text, ...] = ()


class _SecurityContext(_Exact):
    app_armor_profile: _Profile | None = None
    run_as_non_root: Flag | None = None
    run_as_user: _Whole | None = None
    se_linux_options: _SELinux | None = None
    seccomp_profile: _Profile | None = None
    windows_options: _Windows | None = None


class _PodContext(_SecurityContext):
    sysctls: tuple[_Named, ...] = ()


class _ContainerContext(_SecurityContext):
    allow_privilege_escalation: Flag | None = None
    capabilities: _Capabilities | None = None
    privileged: Flag = False
    proc_mount: Text = ""


class _Action(_Exact):
    host: Text = ""


class _Handler(_Exact):
    http_get: _Action | None = None
    tcp_socket: _Action | None = None


class _Lifecycle(_Exact):
    post_start: _Handler | None = None
    pre_stop: _Handler | None = None


class _Port(_Exact):
    container_port: _Whole = 0
    host_port: _Whole = 0


class _Container(_Named):
    lifecycle: _Lifecycle | None = None
    liveness_probe: _Handler | None = None
    ports: tuple[_Port, ...] = ()
    readiness_probe: _Handler | None = None
    security_context: _ContainerContext | None = None
    startup_probe: _Handler | None = None


class _PodSpec(_Exact):
    containers: Annotated[tuple[_Container, ...], checked(_no_containers)]
    ephemeral_containers: tuple[_Container, ...] = ()
    host_ipc: Flag = Field(default=False, alias="hostIPC")
    host_network: Flag = False
    host_pid: Flag = Field(default=False, alias="hostPID")
    host_users: Flag = True
    init_containers: tuple[_Container, ...] = ()
    os: _Named | None = None
    runtime_class_name: Text = ""
    security_context: _PodContext | None = None
    volumes: tuple[dict[str, Any], ...] = ()


class _Annotated(_Exact):
    annotations: dict[str, Text] = Field(default_factory=dict)


class PodTemplate(_Exact):
    metadata: _Annotated | None = None
    spec: _PodSpec


class _Owner(_Named):
    kind: Text = ""
    controller: Flag = False


class _Metadata(_Named):
    generate_name: Text = ""
    namespace: Annotated[Text, checked(lambda name: namespace_fault(name) if name else None)] = ""
    owner_references: tuple[_Owner, ...] = ()


class _Scale(_Exact):
    replicas: _Whole | None = None


class Placement(_Exact):
    metadata: _Metadata


class Envelope(Placement):
    """What every workload has around its pod."""

    spec: _Scale


class _NamespaceMetadata(_Exact):
    name: Annotated[Text, checked(namespace_fault)]
    labels: dict[str, Any] = Field(default_factory=dict)


class Namespace(_Exact):
    metadata: _NamespaceMetadata
