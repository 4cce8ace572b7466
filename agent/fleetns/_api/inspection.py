"""The calls behind `fleetns status` and `fleetns doctor`, which write nothing."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from fleetns._api.assembly import read_once
from fleetns._api.options import ClusterOptions, flags_of
from fleetns._config.flags import Flags, check_name
from fleetns._kube.connections import Connections
from fleetns._status.explanation import Explanation
from fleetns._status.overview import Overview
from fleetns._status.rows import Status
from fleetns._status.survey import survey

if TYPE_CHECKING:
    from fleetns._doctor.apiserver import AdmissionFlags
    from fleetns._doctor.remarks import Diagnosis


def status(namespace: str | None = None, **options: Unpack[ClusterOptions]) -> Status:
    """How the cluster stands: what is reported, checked against the live namespaces and the Lease.

    With `namespace`, only that one, with where each of its keys comes from and what keeps others from it.
    """
    check_name("--namespace", namespace, dots=False)
    flags = flags_of(options)
    with closing(Connections(flags)) as connections:
        overview = Overview(survey(connections.kube, flags.agent_namespace, namespace))
    return Explanation(overview, namespace).status() if namespace else overview.of_cluster()


def doctor(
    flags: Flags, admission: "AdmissionFlags", crds: Path, identity: str | None, installed: bool
) -> "Diagnosis":
    from fleetns._doctor.examination import examine

    with closing(Connections(flags)) as connections:
        read = partial(read_once, connections=connections)
        return examine(flags, connections, read, admission, crds=crds, identity=identity, installed=installed)
