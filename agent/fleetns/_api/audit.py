"""The call behind `fleetns audit`, which writes nothing."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import BinaryIO, Unpack

from fleetns._api.assembly import read_once
from fleetns._api.options import Options, flags_of
from fleetns._audit.offline import audit_offline
from fleetns._audit.standards import Standards
from fleetns._config.flags import Flags, StrPath, check_name
from fleetns._kube.connections import Connections
from fleetns._model.audits import Audit
from fleetns._model.problems import usage
from fleetns._plan.desired import DesiredState
from fleetns._podsecurity import levels
from fleetns._sources.configured import load_files

_ABOUT_A_REPO = {
    "name": "--name",
    "branch": "--branch",
    "revision": "--revision",
    "paths": "--path",
    "service_account": "--service-account",
    "from_fleet": "--from-fleet",
    "cluster_name": "--cluster-name",
    "cluster_labels": "--cluster-label",
    "cluster_groups": "--cluster-group",
}


def audit(
    source: StrPath | None = None,
    *,
    files: Sequence[StrPath | BinaryIO] = (),
    namespace: str | None = None,
    level: str | None = None,
    version: str | None = None,
    **options: Unpack[Options],
) -> Audit:
    """The strictest Pod Security level that each namespace's workloads pass, and what blocks the next.

    It reads the cluster, unless it is given a `source` or `files` of manifests. `namespace` places those
    of the files that name none; without files, it is the only one that is audited.
    """
    flags = check_request(source, files=files, namespace=namespace, level=level, version=version, **options)
    with closing(Connections(flags, offline=bool(source or files))) as connections:
        desired = read_once(flags, connections) if source else _settings_of(flags)
        standards = Standards(policy=desired.pod_security, level=level, version=version)
        if source or files:
            result = audit_offline(standards, desired, files, namespace)
        else:
            from fleetns._audit.cluster import audit_cluster, on_cluster  # They import the Kubernetes client.

            kube = connections.kube
            flags.report("Listing workloads", 0, 1)
            result = audit_cluster(kube, on_cluster(standards, kube, namespace), namespace)
    warnings, errors = (*desired.all_warnings, *result.warnings), (*desired.all_errors, *result.errors)
    return replace(result, warnings=warnings, errors=errors)


def check_request(
    source: StrPath | None,
    *,
    files: Sequence[object] = (),
    namespace: str | None,
    level: str | None,
    version: str | None,
    **options: Unpack[Options],
) -> Flags:
    """Raises unless the arguments make sense together."""
    flags = replace(flags_of(options, source), with_contents=True)
    check_name("--namespace", namespace, dots=False)
    for flag, label, value in (
        ("--level", levels.ENFORCE, level),
        ("--version", levels.ENFORCE_VERSION, version),
    ):
        if value is not None and (fault := levels.fault(label, str(value))):
            raise usage(f"{flag}: {fault[0]}", fault[1])
    if isinstance(files, str | os.PathLike) or not isinstance(files, Sequence):
        raise usage("files takes a list", "Put the value in brackets.")
    if source and os.path.isfile(source):  # noqa: PTH113 (a Path raises for a long URL)
        raise usage(f"SOURCE is a repo, and {source} is a file", "Give manifests with -f.")
    if flags.from_agent:
        raise usage("audit does not read BundleDeployments", "Drop --from-agent to audit what they deploy.")
    if not flags.source and (given := [flag for name, flag in _ABOUT_A_REPO.items() if getattr(flags, name)]):
        raise usage(f"{given[0]} goes with a SOURCE", "Give the repo's directory or URL, or drop the flag.")
    return flags


def _settings_of(flags: Flags) -> DesiredState:
    configuration = load_files(flags)
    return DesiredState(
        pins=configuration.pins, pod_security=configuration.pod_security, warnings=configuration.warnings
    )
