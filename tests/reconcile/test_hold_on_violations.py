"""`holdOnViolations` lets a level through only when the server is known to have found nothing."""

import pytest

from fleetns._reconcile.pods import unexplained
from tests.support.scene import ENFORCE, settings


@pytest.fixture
def held(scene, sync):
    """Syncs, and returns what the levels wait for."""
    scene.configure(settings(podSecurity={"holdOnViolations": True}))

    def run():
        result = sync(config=[scene.config])
        assert not result.errors and all(wait.reason == "PodsViolate" for wait in result.pending)
        return " ".join(wait.message for wait in result.pending)

    return run


@pytest.mark.parametrize(
    ("rewrite", "says"),
    [
        (lambda warnings: [each.replace("existing pods", "Pods") for each in warnings], "legacy"),
        (lambda warnings: [", ".join(reversed(warnings))], "legacy"),
        (lambda warnings: [], "warnings do not reach"),
    ],
    ids=["reworded", "folded into one header", "dropped"],
)
def test_it_does_not_depend_on_how_the_warnings_arrive(scene, cluster, proxy, held, rewrite, says):
    def answered(exchange):
        warnings = [value for name, value in exchange.answer_headers if name == "Warning"]
        others = [header for header in exchange.answer_headers if header[0] != "Warning"]
        exchange.answer_headers = others + [("Warning", each) for each in rewrite(warnings)]

    ns, proxy.answered = cluster.namespace(), answered
    cluster.privileged_pod(ns, "legacy")
    scene.repo.bundle("app", ns, {ENFORCE: "baseline", "a": "1"})
    assert says in held()
    assert cluster.labels(ns) == {"a": "1"}


def test_a_webhooks_own_warnings_hold_nothing_unless_they_may_crowd_others_out(scene, cluster, webhook, held):
    ns = cluster.namespace(webhook.prefix)
    cluster.privileged_pod(ns, "legacy")
    scene.repo.bundle("app", ns, {ENFORCE: "baseline"})
    webhook.admit = lambda *_: [f"{number}: {'x' * 250}" for number in range(20)]
    assert "too many warnings" in held()
    webhook.admit = lambda *_: ["name a cost centre"]
    assert "legacy" in (cause := held()) and "cost centre" not in cause
    cluster.delete(f"/api/v1/namespaces/{ns}/pods/legacy?gracePeriodSeconds=0")
    assert held() == "" and cluster.labels(ns) == {ENFORCE: "baseline"}


def test_a_level_and_a_version_from_two_bundles_are_tried_together(scene, cluster, held):
    ns = cluster.namespace(labels={f"{ENFORCE}-version": "v1.18"}, manager="fleetagent")
    container = {
        "name": "main",
        "image": "none",
        "securityContext": {"seccompProfile": {"type": "Unconfined"}},
    }
    pod = {"metadata": {"name": "legacy", "namespace": ns}, "spec": {"containers": [container]}}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", **pod})
    scene.repo.bundle("level", ns, {ENFORCE: "baseline"})
    scene.repo.bundle("version", ns, {f"{ENFORCE}-version": "latest"})
    assert "legacy" in held()
    assert ENFORCE not in cluster.labels(ns)


def test_only_the_exemption_of_this_very_namespace_is_excused():
    notice = (
        'namespace "a" is exempt from Pod Security, and the policy (enforce=baseline:latest) will be ignored'
    )
    assert unexplained([notice], "a") == []
    assert unexplained([notice], "b") == [notice]
