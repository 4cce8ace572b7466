"""What the guard and the shield share. The chart's `_policies.tpl` does the same steps on the same files."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml

from fleetns._config.syntax import namespace_fault
from fleetns._model.problems import FleetnsError, Problem

Manifest = dict[str, Any]


def literal(value: object) -> str:
    """JSON is CEL, so text stays text. CEL has no surrogate pairs, hence no ASCII escapes."""
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def policy_name(policy: str, agent_namespace: str) -> str:
    """The name of `guard` or `shield`, and of its binding. Two agents can share a cluster."""
    return f"fleetns-{policy}.{agent_namespace}"


def read_spec(policy: str, agent_namespace: str, users: Sequence[str] = ()) -> Manifest:
    """The policy's spec, confined to those users. Match conditions cannot read variables."""
    if namespace_fault(agent_namespace):
        message = f"{agent_namespace!r} is not the name of a namespace"
        remedy = "Give --agent-namespace the namespace where the Fleet agent runs."
        raise FleetnsError(Problem(message=message, remedy=remedy))
    spec: Manifest = yaml.safe_load(files(__package__).joinpath(f"{policy}.yaml").read_bytes())
    for condition in spec["matchConditions"]:
        condition["expression"] = (
            condition["expression"]
            .replace("$(ACCOUNT_PREFIX)", literal(f"system:serviceaccount:{agent_namespace}:"))
            .replace("$(NAMESPACE)", literal(agent_namespace))
            .replace("$(USERS)", literal(list(users)))
        )
    return spec


def manifest(
    kind: str, version: str, name: str, spec: Manifest, annotations: Mapping[str, str] | None = None
) -> Manifest:
    metadata: Manifest = {"name": name, "labels": {"app.kubernetes.io/name": "fleetns"}}
    if annotations:
        metadata["annotations"] = dict(annotations)
    return {
        "apiVersion": f"admissionregistration.k8s.io/{version}",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }
