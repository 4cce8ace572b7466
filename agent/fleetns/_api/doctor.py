"""The library's call that checks a set-up."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from fleetns._api.assembly import read_once
from fleetns._api.options import Options, flags_of
from fleetns._api.shipped import shipped
from fleetns._config.flags import Flags, StrPath
from fleetns._doctor.apiserver import AdmissionFlags
from fleetns._doctor.remarks import Diagnosis, diagnose
from fleetns._doctor.settings import named_admission_file
from fleetns._kube.connections import Connections
from fleetns._model.problems import usage


def doctor(
    source: StrPath | None = None,
    *,
    installed: bool = False,
    identity: str | None = None,
    kubernetes_version: str | None = None,
    admission_configuration: StrPath | None = None,
    enable_admission_plugins: Sequence[str] = (),
    disable_admission_plugins: Sequence[str] = (),
    **options: Unpack[Options],
) -> Diagnosis:
    """What is wrong with a set-up, and how to fix it. Writes nothing.

    With `kubernetes_version` it uses no cluster, and checks only the admission settings.
    """
    flags = flags_of(options, source)
    admission = AdmissionFlags(
        file=Path(admission_configuration) if admission_configuration else None,
        enable=enable_admission_plugins,
        disable=disable_admission_plugins,
    )
    if kubernetes_version is None:
        return _examine_cluster(flags, admission, identity, installed)
    if installed or identity or flags.source or flags.from_fleet or flags.from_agent:
        raise usage(
            "--kubernetes-version checks admission settings alone, with no cluster",
            "Drop it, or drop SOURCE, --installed, --identity, --from-fleet and --from-agent.",
        )
    admission = replace(admission, file=admission.file or named_admission_file(flags.config))
    # As a number, 1.30 would be taken for 1.3.
    if not isinstance(kubernetes_version, str):
        raise usage("kubernetes_version takes text", 'Quote it, as in "1.30".')
    if not (checks := admission.checks(kubernetes_version)):
        raise usage(
            "there is nothing to check for that version",
            "Give --admission-configuration, --enable-admission-plugins or --disable-admission-plugins.",
        )
    return diagnose(checks)


def _examine_cluster(
    flags: Flags, admission: AdmissionFlags, identity: str | None, installed: bool
) -> Diagnosis:
    from fleetns._doctor.examination import examine  # It imports the Kubernetes client.

    with closing(Connections(flags)) as connections:
        read = partial(read_once, connections=connections)
        return examine(
            flags, connections, read, admission, crds=shipped("crds"), identity=identity, installed=installed
        )
