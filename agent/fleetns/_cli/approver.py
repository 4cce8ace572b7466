"""`fleetns approver`."""

import click

from fleetns._cli.process import log_format_option, log_to_stderr, stop_on_signals


@click.command()
@click.option("--requester", required=True, metavar="NS/ACCOUNT", help="The service account that may ask.")
@click.option("--user", required=True, metavar="NAME", help="The user that it may become.")
@click.option("--kubeconfig", type=click.Path(), help="Default: as kubectl, else the pod's account.")
@click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
@log_format_option
def approver(requester: str, user: str, kubeconfig: str | None, context: str | None, log_format: str) -> None:
    """Approve the sidecar's certificate requests.

    Decides on the requests labelled app.kubernetes.io/name=fleetns, which `run --identity` makes, and
    leaves all others alone. It approves one only if it comes from the requester, and asks for a client
    certificate of at most 24 hours with the user's name and nothing else. Replicas must have the same
    arguments, or they deny each other's requests. Needs the extra `identity`, and runs until SIGTERM.
    """
    stop = stop_on_signals()
    log_to_stderr(log_format)

    from fleetns._identity.approver import Approver
    from fleetns._identity.grant import Grant
    from fleetns._kube.connect import connect

    grant = Grant(requester, user)
    Approver(connect(kubeconfig, context), grant).run(stop)
