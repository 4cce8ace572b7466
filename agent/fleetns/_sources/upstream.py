"""Advice on a management cluster that cannot be read, which --kubeconfig does not lead to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from fleetns._config.flags import Flags
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

_IS_UP = "Check that the management cluster is up, and its address in {}."
_REMEDIES: dict[str, str] = {
    Reason.UNREACHABLE: _IS_UP,
    Reason.API_ERROR: _IS_UP,
    Reason.UNAUTHORIZED: "Renew the credentials for the management cluster in {}.",
    Reason.FORBIDDEN: "On the management cluster, grant that right to the identity in {}.",
    Reason.BAD_KUBECONFIG: "Check {}.",
    Reason.NO_KUBECONFIG: "Check the path of {}.",
}


def advised(problem: Problem, flags: Flags) -> Problem:
    """With a remedy that names the credential in use."""
    if problem.reason not in _REMEDIES or not (flags.from_agent or flags.upstream_kubeconfig):
        return problem
    secret = f"the Secret {flags.agent_namespace}/fleet-agent, which the Fleet agent writes"
    origin = secret if flags.from_agent else "the file given to --upstream-kubeconfig"
    return replace(problem, remedy=_REMEDIES[problem.reason].format(origin))


@contextmanager
def reading_upstream(flags: Flags) -> Iterator[None]:
    try:
        yield
    except FleetnsError as error:
        raise FleetnsError(*(advised(each, flags) for each in error.problems)) from error
