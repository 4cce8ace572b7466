"""Which Cluster this is, a management cluster that cannot be read, and what Fleet has not deployed."""

import json
import time

import pytest

import fleetns
from tests.support.chart import install_chart
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.proxy import Drop, Refusal
from tests.support.scene import fleetns as command
from tests.support.scene import install_crds
from tests.support.upstream import agent_secret


def refusal(scene, **options):
    with pytest.raises(fleetns.FleetnsError) as raised:
        fleetns.sync(**scene.options() | options)
    (problem,) = raised.value.problems
    return problem


def options_of(flags):
    return {"from_fleet": flags[1], "upstream_kubeconfig": flags[3]}


class TestWhichCluster:
    @pytest.fixture
    def ns(self, scene, cluster, upstream):
        """Labelled with the name of the Cluster that fleetns takes this to be. There is only east."""
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"cluster": "${ .ClusterName }"})
        scene.repo.commit()
        upstream.put("Cluster", "east", spec={})
        with serve_http(scene.repo) as server:
            spec = {"repo": server.url, "targets": [{"clusterSelector": {}}]}
            upstream.put("GitRepo", scene.repo.name, spec=spec)
            yield ns

    @pytest.fixture
    def register(self, scene, cluster, upstream):
        (kubeconfig := scene.directory / "agents").write_text("token: hunter2")

        def register(name, workspace=None):
            names = {"clusterName": name, "clusterNamespace": workspace or upstream.agent_namespace}
            cluster.apply(agent_secret(cluster, "unused", kubeconfig, **names))

        return register

    def test_sync_goes_by_the_agents_secret(self, scene, cluster, upstream, ns, register):
        flags = upstream.flags()
        options, mark = options_of(flags), cluster.mark()
        register("west")
        problems = [refusal(scene, **options)]
        upstream.put("Cluster", "west", spec={})
        problems.append(refusal(scene, **options, cluster_name="east"))
        register("west", "another-workspace")
        problems.append(refusal(scene, **options))
        assert [each.reason for each in problems] == ["WrongCluster"] * 3
        for problem, other in zip(
            problems, ("east", "--cluster-name east", "another-workspace"), strict=True
        ):
            assert "west" in problem.message and other in problem.message and "hunter2" not in str(problem)
        assert cluster.writes(mark) == [] and scene.ledger() == []

        register("west")
        shown = {"metadata": {"labels": {"management.cattle.io/cluster-display-name": "shown"}}}
        upstream.patch(upstream.path("Cluster", "west"), shown)
        for name in (None, "shown"):
            assert fleetns.sync(**scene.options(), **options, cluster_name=name).errors == ()
            assert cluster.labels(ns) == {"cluster": "west"}
        rendered = command("render", *flags, "--cluster-name", "east", "-o", "json", code=0).json
        assert rendered["bundles"][0]["labels"] == {"cluster": "east"}

    def test_run_follows_a_new_registration(self, scene, cluster, upstream, ns, register):
        install_crds(cluster)
        upstream.put("Cluster", "west", spec={})
        register("east")
        sidecar = scene.sidecar(*upstream.flags())
        eventually(lambda: cluster.labels(ns) == {"cluster": "east"})

        cluster.delete(f"/api/v1/namespaces/{cluster.agent_namespace}/secrets/fleet-agent")
        cluster.edit(ns, {"cluster": "drift"})
        eventually(lambda: cluster.labels(ns) == {"cluster": "east"})
        assert "ERROR" not in sidecar.log.upper()

        register("north")
        eventually(lambda: scene.ready(scene.repo.name, "namespacerepos").get("reason") == "WrongCluster")
        cluster.edit(ns, {"cluster": "drift"})
        time.sleep(0.5)
        assert cluster.labels(ns) == {"cluster": "drift"}

        register("west")
        eventually(lambda: cluster.labels(ns) == {"cluster": "west"})
        assert "hunter2" not in sidecar.log

    def test_without_the_right_to_read_the_secret_nothing_is_checked(
        self, scene, cluster, upstream, ns, register
    ):
        kubeconfig, flags = install_chart(cluster, {}), upstream.flags()
        register("west")
        assert fleetns.diff(**scene.options() | {"kubeconfig": kubeconfig}, **options_of(flags)).changes
        scene.sidecar(*flags, kubeconfig=kubeconfig)
        eventually(lambda: cluster.labels(ns) == {"cluster": "east"})


class TestOutage:
    @pytest.mark.parametrize(
        ("fault", "reason"),
        [
            (Drop.REQUEST, "Unreachable"),
            (Refusal(401), "Unauthorized"),
            (Refusal(403), "Forbidden"),
            (Refusal(502), "ApiError"),
        ],
    )
    def test_the_advice_names_the_credential_in_use(self, scene, cluster, upstream, proxy, fault, reason):
        upstream.register(cluster, proxy)
        proxied = proxy.kubeconfig(upstream.plane.kubeconfig, scene.directory / "proxied")
        proxy.meddle = lambda _: fault
        for options, credential in (
            ({"from_fleet": "fleet-default", "upstream_kubeconfig": proxied}, "--upstream-kubeconfig"),
            ({"from_agent": True}, f"Secret {cluster.agent_namespace}/fleet-agent"),
        ):
            problem = refusal(scene, **options)
            assert problem.reason == reason and credential in problem.remedy
            assert "management cluster" in str(problem) and "--kubeconfig" not in str(problem)

    def test_so_does_the_advice_on_a_kubeconfig_that_cannot_be_used(self, scene, cluster):
        (malformed := scene.directory / "malformed").write_text("[")
        cluster.apply(agent_secret(cluster, "unused", malformed))
        problems = [refusal(scene, from_agent=True)]
        for path in (malformed, scene.directory / "missing"):
            with pytest.raises(fleetns.FleetnsError) as raised:
                fleetns.Agent(**scene.options(), from_fleet="fleet-default", upstream_kubeconfig=path).start()
            problems += raised.value.problems
        assert [each.reason for each in problems] == ["BadKubeconfig", "BadKubeconfig", "NoKubeconfig"]
        assert not any("--kubeconfig" in each.remedy for each in problems)

    def test_run_says_why_it_has_no_list_of_repos(self, scene, cluster, upstream, proxy):
        install_crds(cluster)
        scene.repo.commit()
        *flags, kubeconfig = upstream.flags()
        proxy.meddle = lambda _: Drop.REQUEST
        sidecar = scene.sidecar(
            *flags, proxy.kubeconfig(kubeconfig, scene.directory / "proxied"), ready=False
        )
        eventually(lambda: b"--upstream-kubeconfig" in sidecar.get("/readyz").data)

        def reason():
            return scene.ready(scene.repo.name, "namespacerepos").get("reason")

        with serve_http(scene.repo) as server:
            upstream.put("GitRepo", scene.repo.name, spec={"repo": server.url})
            proxy.meddle = lambda _: None
            eventually(lambda: reason() == "Fetched")
            proxy.meddle = lambda _: Drop.REQUEST
            proxy.end_watches(cleanly=False)
            eventually(lambda: reason() == "Unreachable")
        assert "--kubeconfig" not in json.dumps(scene.status(scene.repo.name, "namespacerepos"))


def test_fleets_reason_reaches_status_and_its_other_writes_reach_nothing(scene, cluster, upstream):
    install_crds(cluster)
    ns, deployments = cluster.namespace(), upstream.register(cluster)
    name = cluster.unique("app")
    upstream.deploy(deployments, name, ns, {"a": "1"})
    cluster.account("fleet-default", [ns])

    def report(attempt, message=""):
        deployed = {"type": "Deployed", "status": str(not message), "message": message}
        status = {"conditions": [deployed | {"lastUpdateTime": f"2030-01-01T00:00:{attempt:02}Z"}]}
        status |= {"appliedDeploymentID": f"s-{attempt}:a", "ready": attempt % 2 == 0}
        upstream.patch(upstream.path("BundleDeployment", name, deployments) + "/status", {"status": status})

    def notes():
        return [
            each["message"]
            for each in scene.status(name)["status"].get("notes", ())
            if each["reason"] == "FleetNotDeployed"
        ]

    def written_during(message):
        eventually(lambda: scene.ready(name).get("status") == "True")
        time.sleep(0.5)
        mark = cluster.mark()
        for attempt in range(1, 6):
            report(attempt, message.format(attempt))
            time.sleep(0.1)
        time.sleep(0.5)
        return [
            each
            for kind in ("namespaces", "namespacebundles", "namespacerepos")
            for each in cluster.writes(mark, kind)
        ]

    with fleetns.Agent(from_agent=True, **scene.options()):
        assert (written_during(""), notes()) == ([], [])
        report(0, "read tcp 10.0.0.1:40000: connection reset")
        eventually(lambda: "read tcp 10.0.0.1:40000" in "".join(notes()))
        assert written_during("read tcp 10.0.0.1:4000{}: connection reset") == []
        report(0, "dependent bundle(s) are not ready: [db]")
        eventually(lambda: "not ready: [db]" in "".join(notes()))
        report(0)
        eventually(lambda: notes() == [])
    cluster.remove_namespace(ns)
