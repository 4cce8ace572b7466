"""What the demo shows. Every line of output is a real result."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from fleetns._cli.stage import Stage
from fleetns._engine.options import FLEET_NAMESPACE
from fleetns._engine.published import collection
from fleetns._model.problems import FleetnsError, Problem
from fleetns._podsecurity.levels import ENFORCE
from fleetns.testing import ControlPlane, ControlPlaneError

_NAMESPACES = ["monitoring", "payments", "storefront"]
_ESCAPE = (
    f"namespace: storefront\nserviceAccount: payments-team\nnamespaceLabels:\n  {ENFORCE}-version: v1.0\n"
)
_FLOOR = "apiVersion: fleetns.io/v1alpha1\nkind: Settings\nspec:\n  podSecurity:\n    floor: baseline\n"


def tell() -> None:
    click.echo("Starting etcd and kube-apiserver on loopback. The first run downloads them.", err=True)
    try:
        with ControlPlane() as plane, TemporaryDirectory(prefix="fleetns-demo-") as directory:
            stage = Stage(plane, Path(directory))
            for act in (_set_up, _first_sync, _prune, _tenant, _sidecar, _shield, _floor):
                act(stage)
    except ControlPlaneError as error:
        raise FleetnsError(Problem(message=str(error), reason="NoControlPlane")) from error
    click.echo("\nThe control plane is gone. Next, on a repo of your own: fleetns render PATH")


def _set_up(stage: Stage) -> None:
    for name in (FLEET_NAMESPACE, *_NAMESPACES):
        stage.create("/api/v1/namespaces", {"metadata": {"name": name}})
    stage.account("fleet-default", _NAMESPACES)
    stage.account("payments-team", ["payments"])
    stage.label("monitoring", {ENFORCE: "baseline", "cost-center": "42"})
    stage.privileged_pod("storefront", "debug-shell")


def _first_sync(stage: Stage) -> None:
    stage.scene("See it first, then apply it")
    stage.show_labels("monitoring")
    _try_pod(stage)
    stage.fleetns("diff", "bundles", expect=1)
    stage.fleetns("sync", "bundles")
    _try_pod(stage, patient=True)


def _try_pod(stage: Stage, *, patient: bool = False) -> None:
    answers = []

    def create() -> bool:
        answers.append(stage.privileged_pod("monitoring", "node-exporter"))
        return answers[-1].status == 201 or not patient

    stage.until("the pod's admission", create)  # Admission reads namespaces from a cache.
    last = answers[-1]
    stage.show(
        "Creating a privileged pod in monitoring:", f"{last.status} {last.body.get('message', 'Created')}"
    )


def _prune(stage: Stage) -> None:
    stage.scene("A dropped key is pruned; the administrator's stays, and their level comes back")
    stage.edit("monitoring", f"  {ENFORCE}: privileged\n  team: platform\n", "  tier: standard\n")
    stage.fleetns("sync", "bundles")
    stage.show_labels("monitoring")


def _tenant(stage: Stage) -> None:
    stage.scene("A tenant reaches for a namespace that is not theirs, and RBAC refuses")
    with stage.extra_bundle("payments/escape", _ESCAPE):
        stage.fleetns("sync", "bundles", expect=2)


def _sidecar(stage: Stage) -> None:
    stage.scene("The sidecar: a push, drift, and status")
    stage.install("crds")
    repos = collection(FLEET_NAMESPACE, "NamespaceRepo")
    stage.until("the CRDs", lambda: stage.plane.request("GET", repos).status == 200)

    def reported() -> tuple[object, object]:
        status = stage.plane.request("GET", f"{repos}/bundles").body.get("status")
        return (
            (status.get("revision"), status.get("readyBundles")) if isinstance(status, dict) else (None, None)
        )

    with stage.sidecar(stage.repo.as_uri(), "--name", "bundles") as url:
        stage.until("the first report", lambda: reported()[1] == len(_NAMESPACES))
        first = reported()
        stage.edit("storefront", "team: web", "team: commerce")
        stage.deliver_push(url)
        stage.until("the new label", lambda: stage.labels("storefront")["team"] == "commerce")
        stage.show_labels("storefront")

        drifted = stage.label("storefront", {ENFORCE: "privileged"})
        stage.show("Somebody changes storefront by hand:", f"  {ENFORCE}={drifted[ENFORCE]}")
        stage.until("the repair", lambda: stage.labels("storefront")[ENFORCE] == "restricted")
        stage.show_labels("storefront")
        stage.until("the second report", lambda: reported() != first)
        stage.fleetns("status")


def _shield(stage: Stage) -> None:
    stage.scene("The shield: the administrator's labels survive an update like the Fleet agent's")
    agent = stage.account("fleet-agent", _NAMESPACES)
    stage.until(
        "the agent's role",
        lambda: stage.plane.request("GET", "/api/v1/namespaces/monitoring", user=agent).status == 200,
    )

    def deleted(*, dry_run: bool) -> list[str]:
        before = stage.labels("monitoring").keys()
        return sorted(
            before - stage.update_like_fleet(agent, "monitoring", {"tier": "standard"}, dry_run=dry_run)
        )

    stage.show("Without it, a dry run of that update deletes:", f"  {', '.join(deleted(dry_run=True))}")
    stage.install("shield", "--api-version", "v1beta1")
    stage.until("the shield", lambda: not deleted(dry_run=True))
    stage.show("With it, the real update deletes:", f"  {', '.join(deleted(dry_run=False)) or 'nothing'}")
    stage.show_labels("monitoring")


def _floor(stage: Stage) -> None:
    stage.scene("The floor: no bundle takes pod security below it")
    (stage.directory / "settings.yaml").write_text(_FLOOR)
    stage.show("$ cat settings.yaml", _FLOOR.rstrip())
    stage.edit("storefront", "enforce: restricted", "enforce: privileged")
    stage.fleetns("sync", "bundles", "--config", "settings.yaml", expect=2)
    stage.show_labels("storefront")
