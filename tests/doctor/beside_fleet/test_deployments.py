"""What doctor foresees of Fleet's deployments is what the real server then does to a double of Fleet."""

import pytest
import yaml

from tests.doctor.test_cluster import Visit, fleet_agent, register_with_fleet
from tests.support.fleet_agent import FleetAgent
from tests.support.policies import installed
from tests.support.scene import ENFORCE, ROOT, fleetns, settings


@pytest.fixture
def guard(cluster, scene):
    """Gives the flags of its Settings: a floor, and a pin for namespaces named pinned-*."""
    pins = [{"namespaces": ["pinned-*"], "labels": {"tier": "gold"}}]
    config = scene.configure(settings(podSecurity={"floor": "baseline"}, pins=pins))
    printed = fleetns("guard", *config, "--agent-namespace", cluster.agent_namespace, code=0).out
    with installed(cluster, list(yaml.safe_load_all(printed))):
        yield config


def helm_applies(cluster, name, labels):
    metadata = {"name": name, "labels": {"name": name, **labels}}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, manager="fleetagent")
    return name


def test_a_level_that_a_second_bundles_install_would_erase(cluster, scene):
    fleet_agent(cluster)
    shared, alone, careful, coming = (
        cluster.unique(name) for name in ("shared", "alone", "careful", "coming")
    )
    for name in (shared, alone, careful):
        helm_applies(cluster, name, {ENFORCE: "restricted"})
    owned = cluster.namespace(labels={ENFORCE: "restricted"})
    register_with_fleet(
        cluster,
        **{f"{name}-1": {"defaultNamespace": name} for name in (shared, alone, careful, owned)},
        **{f"{name}-2": {"defaultNamespace": name} for name in (shared, owned, coming)},
        third={"defaultNamespace": careful, "createNamespace": False},
    )
    manifest = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": coming, "labels": {ENFORCE: "baseline"}},
    }
    scene.repo.bundle("base", "default")
    scene.repo.write("base/namespace.yaml", yaml.safe_dump(manifest))

    visit = Visit(cluster, scene.repo.path)
    [finding], [note] = visit.of("deployments"), visit.of("deployments", kind="notes")
    assert (finding["reason"], finding["names"]) == ("HelmErasesLevel", [coming, shared])
    assert (note["reason"], note["names"]) == ("HelmErasesLevel", [alone, careful])
    for name in (shared, owned):
        helm_applies(cluster, name, {})
    assert [ENFORCE in cluster.labels(name) for name in (shared, owned)] == [False, True]
    for name in (alone, careful):
        cluster.remove_namespace(name)


@pytest.mark.parametrize(("tag", "filters"), [("v0.15.1", False), ("v0.16.1", True)])
def test_the_bundles_whose_update_the_guard_refuses(cluster, guard, tag, filters):
    fleet_agent(cluster, tag)
    agent, level, pin = (
        FleetAgent(cluster, filters_pod_security=filters),
        {ENFORCE: "baseline"},
        {"tier": "gold"},
    )
    bundles = {
        "drops-level": (cluster.namespace(labels=level), {"a": "1"}),
        "keeps-level": (cluster.namespace(labels=level), level),
        "no-labels": (cluster.namespace(labels=level), {}),
        "drops-pin": (cluster.namespace("pinned", pin), {"a": "1"}),
        "keeps-pin": (cluster.namespace("pinned", pin), pin),
    }
    register_with_fleet(
        cluster,
        **{
            name: {"defaultNamespace": ns, "namespaceLabels": labels}
            for name, (ns, labels) in bundles.items()
        },
    )
    [finding] = Visit(cluster, *guard).of("deployments")
    refused = sorted(name for name, bundle in bundles.items() if agent.sync(*bundle).status != 200)
    assert (finding["reason"], finding["names"]) == ("GuardStallsFleet", refused)
    assert refused == ["drops-level", "drops-pin"][filters:]


def test_with_from_agent_the_advice_is_the_webhook(cluster, guard):
    fleet_agent(cluster)
    orphan, shared = cluster.unique("orphan"), cluster.unique("shared")
    waiting = {"createNamespace": False, "namespaceLabels": {ENFORCE: "baseline"}}
    register_with_fleet(
        cluster,
        orphan={"defaultNamespace": orphan, **waiting},
        guest={"defaultNamespace": shared, **waiting},
        host={"defaultNamespace": shared},
    )
    visit = Visit(cluster, *guard, "--from-agent", "--create-namespaces")
    refusal, nobody = visit.of("guard", "deployments")
    assert refusal["reason"] == "GuardRefusesHelm"
    assert "createNamespaces" not in refusal["remedy"]
    assert (nobody["reason"], nobody["names"]) == ("NobodyCreates", ["orphan"])
    assert all("webhook" in finding["remedy"] for finding in (refusal, nobody))


def test_whether_a_cluster_can_join(cluster, guard):
    controller = yaml.safe_load((ROOT / "tests/deploy/fleet-agent.yaml").read_text())
    controller["metadata"] = {"name": "fleet-controller", "namespace": cluster.agent_namespace}
    for account in ("fleet-controller", "renamed"):
        cluster.account(account, may_create=True)
        controller["spec"]["template"]["spec"]["serviceAccountName"] = account
        cluster.apply(controller)
        visit = Visit(cluster, *guard)
        assert visit.reasons("guard") == ["GuardStopsJoining"] * (account == "renamed")
        assert ("guard" in visit.checks("passed")) == (account != "renamed")

    joined = cluster.namespace("cluster-team-a-c-1", {"fleet.cattle.io/managed": "true"})
    [finding] = (each for each in Visit(cluster, *guard).of("floor") if joined in each["names"])
    assert finding["names"] == [joined]
    assert '"cluster-*"' in finding["remedy"]


def test_a_manifest_that_fleetns_will_not_yield_to(cluster, scene):
    for name, level in (("weaker", "baseline"), ("stricter", "restricted")):
        declared = {ENFORCE: "restricted" if name == "weaker" else "baseline", "team": "a"}
        scene.repo.bundle(name, name, declared)
        metadata = {"name": name, "labels": {ENFORCE: level, "team": "b"}}
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        scene.repo.write(f"{name}/namespace.yaml", yaml.safe_dump(manifest))
    [finding] = Visit(cluster, scene.repo.path).of("deployments")
    assert finding["reason"] == "BlocksHelm" and "weaker/namespace.yaml" in finding["remedy"]
