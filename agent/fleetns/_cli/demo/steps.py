"""What the demo shows. Every line of output is a real result."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from fleetns._cli.demo.sandbox import Sandbox, listing
from fleetns._config.flags import FLEET_NAMESPACE
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import ENFORCE
from fleetns._status.objects import collection
from fleetns.testing import ControlPlane, ControlPlaneError

_NAMESPACES = ["monitoring", "payments", "storefront"]
_ESCAPE = (
    f"namespace: storefront\nserviceAccount: payments-team\nnamespaceLabels:\n  {ENFORCE}-version: v1.0\n"
)
_NEW = "checkout"
_NEW_BUNDLE = f"defaultNamespace: {_NEW}\nnamespaceLabels:\n  {ENFORCE}: restricted\n"
_FLOOR = "apiVersion: fleetns.io/v1alpha1\nkind: Settings\nspec:\n  podSecurity:\n    floor: baseline\n"


def run_demo() -> None:
    click.echo("Starting etcd and kube-apiserver on loopback. The first run downloads them.", err=True)
    try:
        with (
            ControlPlane(default_gates=True) as plane,
            TemporaryDirectory(prefix="fleetns-demo-") as directory,
        ):
            sandbox = Sandbox(plane, Path(directory))
            for step in (_set_up, _first_sync, _prune, _tenant, _sidecar, _roll_out, _floor):
                step(sandbox)
    except ControlPlaneError as error:
        raise FleetnsError(Problem(message=str(error), reason=Reason.NO_CONTROL_PLANE)) from error
    click.echo("\nThe control plane is gone. Next, on a repo of your own: fleetns render PATH")


def _set_up(sandbox: Sandbox) -> None:
    for name in (FLEET_NAMESPACE, *_NAMESPACES):
        sandbox.create("/api/v1/namespaces", {"metadata": {"name": name}})
    sandbox.account("fleet-default", [*_NAMESPACES, _NEW])
    sandbox.account("payments-team", ["payments"])
    sandbox.label("monitoring", {ENFORCE: "baseline", "cost-center": "42"})
    sandbox.privileged_pod("storefront", "debug-shell")


def _first_sync(sandbox: Sandbox) -> None:
    sandbox.heading("See it first, then apply it")
    sandbox.show_labels("monitoring")
    _try_pod(sandbox, "monitoring")
    sandbox.fleetns("diff", "bundles", expect=1)
    sandbox.fleetns("sync", "bundles")
    _try_pod(sandbox, "monitoring", awaited=201)


def _try_pod(sandbox: Sandbox, namespace: str, *, awaited: int | None = None) -> None:
    answers = []

    def create() -> bool:
        answers.append(sandbox.privileged_pod(namespace, "node-exporter", dry_run=True))
        return awaited in (None, answers[-1].status)

    sandbox.until("the pod's admission", create)  # Admission reads namespaces from a cache.
    last = answers[-1]
    sandbox.show(
        f"Creating a privileged pod in {namespace}:", f"{last.status} {last.body.get('message', 'Created')}"
    )


def _prune(sandbox: Sandbox) -> None:
    sandbox.heading("A dropped key is pruned; the administrator's stays, and their level comes back")
    sandbox.edit("monitoring", f"  {ENFORCE}: privileged\n  team: platform\n", "  tier: standard\n")
    sandbox.fleetns("sync", "bundles")
    sandbox.show_labels("monitoring")


def _tenant(sandbox: Sandbox) -> None:
    sandbox.heading("A tenant reaches for a namespace that is not theirs, and RBAC refuses")
    sandbox.add_bundle("payments/escape", _ESCAPE)
    sandbox.fleetns("sync", "bundles", expect=2)
    sandbox.remove_bundle("payments/escape")


def _sidecar(sandbox: Sandbox) -> None:
    sandbox.heading("The sidecar: a push, drift, and status")
    sandbox.install("crds")
    repos = collection(FLEET_NAMESPACE, "NamespaceRepo")
    sandbox.until("the CRDs", lambda: sandbox.plane.request("GET", repos).status == 200)

    def reported() -> tuple[object, object]:
        status = sandbox.plane.request("GET", f"{repos}/bundles").body.get("status")
        return (
            (status.get("revision"), status.get("readyBundles")) if isinstance(status, dict) else (None, None)
        )

    with sandbox.sidecar(sandbox.repo.as_uri(), "--name", "bundles") as sidecar:
        sandbox.until("the first report", lambda: reported()[1] == len(_NAMESPACES))
        first = reported()
        sandbox.edit("storefront", "team: web", "team: commerce")
        sandbox.deliver_push(sidecar.url)
        sandbox.until("the new label", lambda: sandbox.labels("storefront")["team"] == "commerce")
        sandbox.show_labels("storefront")

        drifted = sandbox.label("storefront", {ENFORCE: "privileged"})
        sandbox.show("Somebody changes storefront by hand:", f"  {ENFORCE}={drifted[ENFORCE]}")
        sandbox.until("the repair", lambda: sandbox.labels("storefront")[ENFORCE] == "restricted")
        sandbox.show_labels("storefront")
        sandbox.until("the second report", lambda: reported() != first)
        sandbox.fleetns("status")
        agent = sandbox.account("fleet-agent", _NAMESPACES)
        _shield(sandbox, agent, sidecar.shield_url)
        _birth(sandbox, agent)


def _shield(sandbox: Sandbox, agent: str, url: str) -> None:
    sandbox.heading("The shield: the administrator's labels survive an update like the Fleet agent's")
    sandbox.until(
        "the agent's role",
        lambda: sandbox.plane.request("GET", "/api/v1/namespaces/monitoring", user=agent).status == 200,
    )

    def deleted(*, dry_run: bool) -> list[str]:
        before = sandbox.labels("monitoring").keys()
        return sorted(
            before - sandbox.update_like_fleet(agent, "monitoring", {"tier": "standard"}, dry_run=dry_run)
        )

    sandbox.show("Without it, a dry run of that update deletes:", f"  {', '.join(deleted(dry_run=True))}")
    sandbox.install("shield", "--webhook-url", url, "--webhook-ca", "tls/ca.crt")
    sandbox.until("the shield", lambda: not deleted(dry_run=True))
    sandbox.show("With it, the real update deletes:", f"  {', '.join(deleted(dry_run=False)) or 'nothing'}")
    sandbox.show_labels("monitoring")


def _birth(sandbox: Sandbox, agent: str) -> None:
    sandbox.heading("The shield: a new namespace is born with its level, so no pod gets in ahead of it")
    sandbox.add_bundle(_NEW, _NEW_BUNDLE)
    sandbox.commit(f"Add {_NEW}")
    action = f"Before the git host has called, Helm creates {_NEW} with no level. The server answers:"
    sandbox.show(action, listing(sandbox.create_like_helm(agent, _NEW)))
    _try_pod(sandbox, _NEW)


def _roll_out(sandbox: Sandbox) -> None:
    sandbox.heading("From no Pod Security to the strictest that is safe, counting workloads that have no pod")
    sandbox.nightly_job("payments", "settle")
    sandbox.fleetns("audit", "--namespace", "payments")
    sandbox.patch("suggest", "bundles", "--path", "payments", "--enforce")
    sandbox.fleetns("sync", "bundles")
    _try_pod(sandbox, "payments", awaited=403)


def _floor(sandbox: Sandbox) -> None:
    sandbox.heading("The floor: no bundle takes pod security below it")
    (sandbox.directory / "settings.yaml").write_text(_FLOOR)
    sandbox.show("$ cat settings.yaml", _FLOOR.rstrip())
    sandbox.edit("storefront", "enforce: restricted", "enforce: privileged")
    sandbox.fleetns("sync", "bundles", "--config", "settings.yaml", expect=2)
    sandbox.show_labels("storefront")
