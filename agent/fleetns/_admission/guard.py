"""The policy that makes the API server hold the floor and the pins. Its CEL is in guard.yaml."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from fleetns._admission.manifests import Manifest, literal, manifest, policy_name, read_spec
from fleetns._model.pins import Pin
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, PREFIX, strictness
from fleetns._podsecurity.policy import PodSecurity

_OPTIONS = {
    "audit": ("fleetns.io/audit", bool),
    "allow_unlabelled": ("fleetns.io/allow-unlabelled", bool),
    "users": ("fleetns.io/users", list[str]),
}
"""The annotation in which a policy records each option, and its type."""


class Guard(NamedTuple):
    """It confines the namespace's service accounts, and `users`."""

    pod_security: PodSecurity
    pins: Sequence[Pin]
    agent_namespace: str
    audit: bool = False
    allow_unlabelled: bool = False
    users: Sequence[str] = ()

    def manifests(self) -> list[Manifest]:
        """A ValidatingAdmissionPolicy and its binding."""
        name = policy_name("guard", self.agent_namespace)
        spec = read_spec("guard", self.agent_namespace, self.users)
        settings = _settings(self.pod_security, self.pins) | {"allowUnlabelled": self.allow_unlabelled}
        spec["variables"][:0] = [{"name": k, "expression": literal(settings[k])} for k in sorted(settings)]
        options = {key: literal(getattr(self, option)) for option, (key, _) in _OPTIONS.items()}
        binding = {"policyName": name, "validationActions": ["Warn", "Audit"] if self.audit else ["Deny"]}
        return [
            manifest("ValidatingAdmissionPolicy", "v1", name, spec, options),
            manifest("ValidatingAdmissionPolicyBinding", "v1", name, binding),
        ]

    def with_options_of(self, policy: Manifest) -> "Guard":
        """Takes the options that an installed policy was made with, if its annotations still say."""
        recorded = policy["metadata"].get("annotations") or {}
        try:
            options: dict[str, Any] = {
                option: TypeAdapter(of).validate_json(recorded[key]) for option, (key, of) in _OPTIONS.items()
            }
        except (KeyError, ValidationError):
            return self
        return self._replace(**options)

    def warnings(self) -> list[Problem]:
        """What would surprise an operator."""
        pod_security, floors = self.pod_security, _floors(self.pod_security)
        warnings = [
            Problem(
                reason=Reason.GUARD_CONFINES_SYSTEM_USER,
                message=f"the guard confines {user!r}, which is one of Kubernetes' own users",
                remedy="Give --identity the name that `fleetns run --identity` asks for.",
            )
            for user in self.users
            if user.startswith("system:")
        ]
        if not floors and not self.pins:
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
        if low_defaults and not self.allow_unlabelled:
            default = "default" if pod_security.admission else "assumed default"
            refuses = "will, once out of audit mode, refuse" if self.audit else "refuses"
            warnings.append(
                Problem(
                    reason=Reason.GUARD_REFUSES_HELM,
                    message=f"the cluster's {default} for {' and for '.join(low_defaults)}, so the guard "
                    f"{refuses} the unlabelled namespaces that Helm creates "
                    f"as an account of {self.agent_namespace}",
                    remedy="Install the shield's webhook, which gives a new namespace its declared level; "
                    "or raise the default and name its file in podSecurity.admissionConfiguration; "
                    "or, with a git source, set createNamespaces, with createNamespace: false in fleet.yaml; "
                    "or pass --allow-unlabelled.",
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
