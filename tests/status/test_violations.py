"""Violations in NamespaceBundles and in `fleetns status`, and the sidecar's second look at workloads."""

import pytest
import yaml

import fleetns
from fleetns._sidecar import controller as loop
from tests.support.chart import RELEASED_CHART, install_chart
from tests.support.cluster import eventually
from tests.support.controllers import PLURALS, PRIVILEGED, SAFE, controller, lists, pod_spec
from tests.support.scene import ENFORCE, ROOT, install_crds, settings
from tests.support.scene import fleetns as command

HOLD = {"podSecurity": {"holdOnViolations": True}}
VIOLATION = {
    "kind": "CronJob",
    "name": "nightly",
    "level": "baseline",
    "check": "privileged",
    "container": "main",
    "field": "securityContext.privileged",
    "detail": "is true, and must be false or unset",
}


@pytest.fixture
def ns(scene, cluster):
    install_crds(cluster)
    name = cluster.namespace()
    cluster.apply(controller("CronJob", name, "nightly", pod_spec(PRIVILEGED)))
    scene.repo.bundle("app", name, {ENFORCE: "baseline"})
    scene.repo.commit()
    return name


@pytest.fixture
def stored(scene):
    return lambda: scene.status(f"{scene.repo.name}-app")["status"]


def sync(scene):
    scene.configure(settings(**HOLD))
    return fleetns.sync(scene.repo.path, name=scene.repo.name, config=[scene.config], **scene.options())


def test_they_are_stored_shown_and_not_written_again(scene, cluster, ns, stored):
    scene.repo.bundle("twin", ns, {ENFORCE: "baseline"})
    sync(scene)
    assert stored()["violations"] == [{"namespace": ns, **VIOLATION}]
    assert scene.status(f"{scene.repo.name}-twin")["status"]["violations"] == stored()["violations"]
    mark = cluster.mark()
    sync(scene)
    assert cluster.writes(mark, None) == []

    for where in ((), ("--namespace", ns)):
        (shown,) = scene.command("status", *where, code=1).json["violations"]
        assert shown.items() >= {"namespace": ns, **VIOLATION}.items()
        text = command("status", *where, *scene.where(), code=1).out
        assert "CronJob/nightly" in text and "container main: securityContext.privileged is true" in text

    cluster.apply(controller("CronJob", ns, "nightly", pod_spec(SAFE)))
    sync(scene)
    assert "violations" not in stored() and "warnings" not in stored()


def test_those_that_do_not_fit_are_counted(scene, cluster, ns, stored):
    wild = {"capabilities": {"add": ["A" * 5000]}}
    containers = [pod_spec(wild, f"c{number}")["containers"][0] for number in range(60)]
    cluster.apply(controller("Deployment", ns, "big", {"containers": containers}))
    assert len(sync(scene).violations) == 61
    assert (len(stored()["violations"]), stored()["omittedViolations"]) == (50, 11)
    assert max(len(each["detail"]) for each in stored()["violations"]) == 1024
    assert "And 51 more violations" in command("status", *scene.where(), code=1).out


def without_violations():
    crd = yaml.safe_load((ROOT / "deploy/crds/namespacebundles.yaml").read_text())
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
    del fields["violations"], fields["omittedViolations"]
    return crd


@pytest.mark.parametrize("crds", [without_violations, (RELEASED_CHART / "crds/crds.yaml").read_text])
def test_an_older_crd_has_them_in_words_and_is_not_written_again(scene, cluster, ns, stored, crds):
    def is_settled():
        mark = cluster.mark()
        sync(scene)
        return cluster.writes(mark, None) == []

    cluster.apply(crds())
    try:
        eventually(is_settled)
        cluster.apply(controller("Deployment", ns, "web", pod_spec(PRIVILEGED)))
        assert not is_settled() and is_settled() and "violations" not in stored()
        assert "Deployment/web (container main" in command("status", *scene.where(), code=1).out
    finally:
        install_crds(cluster)
    eventually(lambda: sync(scene) and stored()["violations"])


def test_the_sidecar_ends_a_hold_by_itself_with_the_charts_rights(scene, cluster, ns, stored):
    kubeconfig = install_chart(cluster, {"settings": HOLD})
    scene.sidecar(*scene.configure(scene.repo.git_repo(), settings(**HOLD)), kubeconfig=kubeconfig)
    assert eventually(lambda: stored()["violations"]) == [{"namespace": ns, **VIOLATION}]
    assert cluster.labels(ns) == {} and "NotChecked" not in str(stored())
    cluster.apply(controller("CronJob", ns, "nightly", pod_spec(SAFE)))
    eventually(lambda: cluster.labels(ns) == {ENFORCE: "baseline"}, timeout=60)
    eventually(lambda: stored()["conditions"][0]["reason"] == "Applied" and "violations" not in stored())


@pytest.mark.parametrize("dry_run", [True, False], ids=["a dry run", "a hold"])
def test_the_sidecar_follows_the_workloads_and_writes_only_what_is_new(
    scene, cluster, ns, stored, monkeypatch, dry_run
):
    monkeypatch.setattr(loop, "_PREVIEW_SECONDS" if dry_run else "_HOLD_SECONDS", 0.2)
    scene.configure(scene.repo.git_repo(), settings(**({} if dry_run else HOLD)))
    results = []
    with fleetns.Agent(config=[scene.config], dry_run=dry_run, on_result=results.append, **scene.options()):
        eventually(lambda: stored()["violations"] and scene.repo_verdict(scene.repo.name))
        assert "CronJob/nightly" in stored()["conditions"][0]["message"]
        text = command("status", *scene.where(), code=1).out
        assert f"{ns}  CronJob/nightly  container main: securityContext.privileged" in text
        mark = cluster.mark()
        eventually(lambda: len(lists(cluster, mark)) >= 3 * len(PLURALS))
        assert cluster.writes(mark, "namespacebundles") == cluster.writes(mark) == []

        cluster.apply(controller("Deployment", ns, "web", pod_spec(PRIVILEGED)))
        cluster.apply(controller("CronJob", ns, "nightly", pod_spec(SAFE)))
        eventually(lambda: [each["name"] for each in stored()["violations"]] == ["web"])
    assert [each.name for result in results for each in result.violations] == ["nightly", "web"]
    assert cluster.labels(ns) == {}
