"""Flags that several commands share. Each has the name of the library's keyword argument."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from fleetns._model.contexts import DEFAULT_TIMEOUT

F = TypeVar("F", bound=Callable[..., Any])


def _together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _pairs(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text[1:]:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
    return dict(text.split("=", 1) for text in texts)


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    from fleetns._config.durations import seconds_in

    if text is None:
        return None
    if (seconds := seconds_in(f"{text}s" if text[-1:].isdigit() else text)) is None:
        raise click.BadParameter(f"{text!r} is not a duration such as 90s or 2m")
    return seconds


def output(*formats: str) -> Callable[[F], F]:
    return click.option(
        "-o", "--output", type=click.Choice(formats), default="text", help="The result's form."
    )


cluster = _together(
    click.option(
        "--agent-namespace",
        metavar="NAME",
        help="Home of accounts, ledger and status. Default: the pod's own, else cattle-fleet-system.",
    ),
    click.option("--kubeconfig", type=click.Path(), help="Default: as kubectl, else the pod's account."),
    click.option("--context", metavar="NAME", help="The kubeconfig context to use."),
)

contexts = _together(
    click.option(
        "--contexts",
        metavar="GLOB",
        multiple=True,
        help="Read these kubeconfig contexts side by side, and find each one's agent namespace. Repeatable.",
    ),
    click.option(
        "--timeout",
        metavar="DURATION",
        callback=_seconds,
        help=f"With --contexts, each cluster's time limit. Default: {DEFAULT_TIMEOUT}s.",
    ),
)

config = click.option(
    "--config", multiple=True, type=click.Path(), help="A configuration file or directory. Repeatable."
)

repos = _together(
    click.argument("source", required=False, type=click.Path(readable=False)),
    click.option(
        "--name",
        metavar="NAME",
        help="The repo's name, or which GitRepo of the configuration. Default: the last part of SOURCE.",
    ),
    click.option(
        "--branch", metavar="NAME", help="The branch to read. Default for a URL: the remote's HEAD."
    ),
    click.option("--revision", metavar="REV", help="The tag or commit to read. It wins over --branch."),
    click.option(
        "--path", "paths", metavar="GLOB", multiple=True, help="Only bundles under here. Repeatable."
    ),
    click.option("--service-account", metavar="NAME", help="The account that the repo's bundles write as."),
    config,
    click.option(
        "--from-fleet", metavar="NAMESPACE", help="Also take the configuration from Fleet's objects."
    ),
    click.option("--upstream-kubeconfig", type=click.Path(), help="Fleet's cluster, if it is not this one."),
    click.option("--from-agent", is_flag=True, help="Read this cluster's BundleDeployments instead of git."),
    click.option("--cluster-name", metavar="NAME", help="Which Cluster this is."),
    click.option(
        "--cluster-label",
        "cluster_labels",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_pairs,
        help="A label of this cluster. Repeatable.",
    ),
    click.option(
        "--cluster-group",
        "cluster_groups",
        metavar="NAME",
        multiple=True,
        help="A group that it is in. Repeatable.",
    ),
)

inputs = _together(
    repos,
    click.option("--create-namespaces", is_flag=True, help="Create missing namespaces, with their labels."),
    click.option("--allow-empty", is_flag=True, help="Prune even if no bundle or no repo is left."),
    click.option(
        "--never-as-self", is_flag=True, help="Refuse bundles for which no service account resolves."
    ),
    click.option("--prune-leftovers", is_flag=True, help="Remove undeclared keys that only Fleet holds."),
    click.option(
        "--prune-delay",
        metavar="DURATION",
        default="60s",
        show_default=True,
        callback=_seconds,
        help="How long a prune waits with --from-agent, or after a GitRepo has left `run`. A day at most.",
    ),
    cluster,
)
