"""The policy that makes the API server hold the floor and the pins. Its CEL is in guard.yaml."""

from collections.abc import Sequence
from typing import TypedDict

from pydantic import TypeAdapter, ValidationError

from fleetns._admission.manifests import Manifest, literal, manifest, policy_name, read_spec
from fleetns._model.pins import Pin
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, PREFIX, strictness
from fleetns._podsecurity.policy import PodSecurity

AUDIT = "fleetns.io/audit"
ALLOW_UNLABELLED = "fleetns.io/allow-unlabelled"
USERS = "fleetns.io/users"


class GuardOptions(TypedDict):
    """The keyword arguments of `guard` and `guard_warnings`."""

    audit: bool
    allow_unlabelled: bool
    users: list[str]


def guard(
    pod_security: PodSecurity,
    pins: Sequence[Pin],
    agent_namespace: str,
    *,
    audit: bool = False,
    allow_unlabelled: bool = False,
    users: Sequence[str] = (),
) -> list[Manifest]:
    """A ValidatingAdmissionPolicy and its binding, for the namespace's service accounts and for `users`."""
    name = policy_name("guard", agent_namespace)
    spec = read_spec("guard", agent_namespace, users)
    settings = _settings(pod_security, pins) | {"allowUnlabelled": allow_unlabelled}
    spec["variables"][:0] = [{"name": key, "expression": literal(settings[key])} for key in sorted(settings)]
    options = {
        AUDIT: literal(audit),
        ALLOW_UNLABELLED: literal(allow_unlabelled),
        USERS: literal(list(users)),
    }
    binding = {"policyName": name, "validationActions": ["Warn", "Audit"] if audit else ["Deny"]}
    return [
        manifest("ValidatingAdmissionPolicy", "v1", name, spec, options),
        manifest("ValidatingAdmissionPolicyBinding", "v1", name, binding),
    ]


def guard_options(policy: Manifest) -> GuardOptions | None:
    """The options that an installed policy was made with; None if its annotations no longer say."""
    annotations = policy["metadata"].get("annotations") or {}
    try:
        return GuardOptions(
            audit=TypeAdapter(bool).validate_json(annotations[AUDIT]),
            allow_unlabelled=TypeAdapter(bool).validate_json(annotations[ALLOW_UNLABELLED]),
            users=TypeAdapter(list[str]).validate_json(annotations[USERS]),
        )
    except (KeyError, ValidationError):
        return None


def guard_warnings(
    pod_security: PodSecurity,
    pins: Sequence[Pin],
    agent_namespace: str,
    *,
    audit: bool = False,
    allow_unlabelled: bool = False,
    users: Sequence[str] = (),
) -> list[Problem]:
    """What would surprise an operator about the guard that the same arguments give."""
    floors = _floors(pod_security)
    warnings = [
        Problem(
            reason=Reason.GUARD_CONFINES_SYSTEM_USER,
            message=f"the guard confines {user!r}, which is one of Kubernetes' own users",
            remedy="Give --identity the name that `fleetns run --identity` asks for.",
        )
        for user in users
        if user.startswith("system:")
    ]
    if not floors and not pins:
        warnings.append(
            Problem(
                reason=Reason.GUARD_HOLDS_NOTHING,
                message="no floor and no pin is set, so the guard refuses nothing",
                remedy="Set podSecurity.floor or pins in a Settings document, and pass it with --config.",
            )
        )
    low_defaults = [
        f"{label.removeprefix(PREFIX)} is {pod_security.default(label)}, below the floor of {floor}"
        for label, floor in floors.items()
        if strictness(label, pod_security.default(label)) < strictness(label, floor)
    ]
    if low_defaults and not allow_unlabelled:
        default = "default" if pod_security.admission else "assumed default"
        refuses = "will, once out of audit mode, refuse" if audit else "refuses"
        warnings.append(
            Problem(
                reason=Reason.GUARD_REFUSES_HELM,
                message=f"the cluster's {default} for {' and for '.join(low_defaults)}, so the guard "
                f"{refuses} the unlabelled namespaces that Helm creates as an account of {agent_namespace}",
                remedy="Raise the default and name its file in podSecurity.admissionConfiguration; or set "
                "createNamespaces, with createNamespace: false in fleet.yaml; or pass --allow-unlabelled.",
            )
        )
    return warnings


def _floors(pod_security: PodSecurity) -> dict[str, str]:
    floors = {ENFORCE: pod_security.floor, ENFORCE_VERSION: pod_security.floor_version}
    return {label: floor for label, floor in floors.items() if floor is not None}


def _settings(pod_security: PodSecurity, pins: Sequence[Pin]) -> dict[str, object]:
    ignored = pod_security.admission.exempt_namespaces if pod_security.admission else ()
    return {
        "floor": _floors(pod_security),
        "defaults": {label: pod_security.default(label) for label in (ENFORCE, ENFORCE_VERSION)},
        "defaultsKnown": pod_security.admission is not None,
        "exempt": "|".join(sorted({*pod_security.floor_exemptions, *ignored})),
        "pins": [
            {"namespaces": "|".join(pin.namespaces), "key": key, "value": pin.labels[key]}
            for pin in reversed(pins)
            for key in sorted(pin.labels)
        ],
    }
