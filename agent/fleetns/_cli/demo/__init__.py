"""`fleetns demo`."""

import click


@click.command()
def demo() -> None:
    """Show what fleetns does, on a throwaway real control plane.

    The first run downloads etcd and kube-apiserver, which needs the extra `sandbox`.
    """
    from fleetns._cli.demo.steps import run_demo

    run_demo()
