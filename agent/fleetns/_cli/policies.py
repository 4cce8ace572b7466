"""`fleetns guard` and `fleetns shield`: admission policies, printed for `kubectl apply -f -`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import click

_config = click.option(
    "--config",
    "config_paths",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A configuration file or directory. Repeatable.",
)
_agent_namespace = click.option(
    "--agent-namespace",
    metavar="NAME",
    help="The namespace whose service accounts the policy confines.  "
    "[default: the pod's own, else cattle-fleet-system]",
)


@click.command()
@_config
@_agent_namespace
@click.option("--audit", is_flag=True, help="Warn, and note it in the audit log, instead of refusing.")
@click.option(
    "--allow-unlabelled",
    is_flag=True,
    help="Admit a new namespace with no Pod Security labels, even if the default is below the floor.",
)
@click.option(
    "--identity", metavar="NAME", help="Also confine this user, the one of `fleetns run --identity`."
)
def guard(
    config_paths: Sequence[Path],
    agent_namespace: str | None,
    audit: bool,
    allow_unlabelled: bool,
    identity: str | None,
) -> None:
    """Print the admission policy that applies the floor and the pins to Fleet.

    The Settings in --config are written into it, so apply it again whenever they change.
    """
    from fleetns._admission.guard import Guard
    from fleetns._api.options import default_agent_namespace
    from fleetns._sources.configuration import load_configuration

    configuration = load_configuration(config_paths)
    namespace = default_agent_namespace() if agent_namespace is None else agent_namespace
    users = [identity] if identity else []
    wanted = Guard(configuration.pod_security, configuration.pins, namespace, audit, allow_unlabelled, users)
    _print(wanted.manifests())
    for warning in (*configuration.warnings, *wanted.warnings()):
        click.echo(f"warning: {warning}", err=True)


@click.command()
@_config
@_agent_namespace
@click.option(
    "--api-version",
    type=click.Choice(["v1", "v1beta1"]),
    default="v1",
    show_default=True,
    help="Kubernetes serves MutatingAdmissionPolicy as v1 from 1.36, and as v1beta1 from 1.34.",
)
@click.option(
    "--webhook-url",
    metavar="URL",
    help="Print the webhook's configuration instead, for a `run --shield-listen` at this https URL.",
)
@click.option(
    "--webhook-ca",
    metavar="FILE",
    type=click.File("rb"),
    help="The authority that signed the certificate of --shield-certs, as PEM.",
)
def shield(
    config_paths: Sequence[Path],
    agent_namespace: str | None,
    api_version: str,
    webhook_url: str | None,
    webhook_ca: BinaryIO | None,
) -> None:
    """Print the policy or webhook that stops Fleet deleting others' keys.

    The output is for `kubectl apply -f -`. On Kubernetes 1.34 and 1.35 the policy needs the API server's
    feature gate MutatingAdmissionPolicy, and admissionregistration.k8s.io/v1beta1 in its --runtime-config.

    The webhook needs a sidecar that serves it, with a certificate for the URL's host:

    \b
    fleetns shield --webhook-url https://HOST:8443/shield --webhook-ca tls/tls.crt | kubectl apply -f -
    fleetns run --from-agent --shield-listen :8443 --shield-certs tls

    To change the authority, apply a configuration that has both before you change the certificate.
    """
    from fleetns._admission.shield import client_config, shield, shield_webhook
    from fleetns._api.options import default_agent_namespace
    from fleetns._sources.configuration import load_configuration

    # No setting shapes the shield, but a configuration that fleetns cannot run on should not get one.
    load_configuration(config_paths)
    namespace = default_agent_namespace() if agent_namespace is None else agent_namespace
    if webhook_url is not None and webhook_ca:
        _print([shield_webhook(namespace, client_config(webhook_url, webhook_ca.read()))])
    elif webhook_url is not None or webhook_ca:
        raise click.UsageError("--webhook-url and --webhook-ca go together.")
    else:
        _print(shield(namespace, api_version=api_version))


def _print(manifests: Sequence[dict[str, Any]]) -> None:
    import yaml

    class Dumper(yaml.SafeDumper):
        """Keeps the lines of a CEL expression, since people review this output."""

    Dumper.add_representer(
        str,
        lambda dumper, text: dumper.represent_scalar(
            "tag:yaml.org,2002:str", text, style="|" if "\n" in text else None
        ),
    )
    click.echo(yaml.dump_all(manifests, Dumper=Dumper, sort_keys=False, width=110), nl=False)
