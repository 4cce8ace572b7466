"""The installed command under a mock of Rancher's namespace webhook."""

import re

import yaml

from tests.doctor.test_cluster import Visit
from tests.support.admission_webhook import serve_admission_webhook
from tests.support.rancher import PROJECT, on_projects
from tests.support.scene import ENFORCE, fleetns, settings


def rules_in(error):
    return [yaml.safe_load(rule) for rule in re.findall(r"\{.*?\}", error["remedy"])]


def test_a_refusal_names_the_rules_that_end_it(cluster, scene, rancher):
    loose, housed = cluster.namespace(), cluster.namespace(annotations={PROJECT: "c-1:p-1"})
    moving, both = cluster.namespace(), cluster.namespace()
    user = cluster.account("fleet-default", may_patch=[loose, housed, moving, both])
    scene.repo.bundle("loose", loose, {ENFORCE: "baseline"})
    scene.repo.bundle("housed", housed, {ENFORCE: "baseline"})
    scene.repo.bundle("moving", moving, annotations={PROJECT: "c-1:p-2"})
    scene.repo.bundle("both", both, {ENFORCE: "baseline"}, {PROJECT: "c-1:p-3"})
    scene.repo.bundle("neighbour", moving, {"team": "a"})

    errors = {error["namespace"]: error for error in scene.sync(code=2).json["errors"]}
    assert {namespace: rules_in(error) for namespace, error in errors.items()} == {
        loose: [on_projects("updatepsa")],
        housed: [on_projects("updatepsa", names=["p-1"])],
        moving: [on_projects("manage-namespaces", names=["p-2"])],
        both: [on_projects("updatepsa", names=["p-3"]), on_projects("manage-namespaces", names=["p-3"])],
    }
    assert {error["reason"] for error in errors.values()} == {"Forbidden"}
    assert f"{cluster.agent_namespace}/fleet-default" in errors[loose]["message"]
    assert ENFORCE in errors[loose]["message"]
    assert cluster.labels(moving) == {"team": "a"}

    cluster.grant(user, *rules_in(errors[housed]), *rules_in(errors[both]), *rules_in(errors[moving]))
    assert [error["namespace"] for error in scene.sync(code=2).json["errors"]] == [loose]
    assert (cluster.labels(both), cluster.annotations(both)) == ({ENFORCE: "baseline"}, {PROJECT: "c-1:p-3"})


def test_a_project_id_with_no_cluster_fails_its_own_bundle(cluster, scene, rancher):
    shared = cluster.namespace()
    scene.repo.bundle("a", shared, annotations={PROJECT: "p-1"})
    scene.repo.bundle("b", shared, {"team": "b"})
    [error] = scene.sync(code=2).json["errors"]
    assert (error["file"], error["line"], error["reason"]) == ("a/fleet.yaml", 3, "Invalid")
    assert "CLUSTER:PROJECT" in error["remedy"]
    assert cluster.labels(shared) == {"team": "b"}
    assert "CLUSTER:PROJECT" in fleetns("render", scene.repo.path, code=2).text


def test_a_webhook_that_fails_on_one_bundles_keys_stops_no_other(cluster, plane, scene):
    with serve_admission_webhook(plane) as webhook:
        shared = cluster.namespace(webhook.prefix)
        cluster.account("fleet-default", may_patch=[shared])
        for name in "abc":
            scene.repo.bundle(name, shared, {name: "1"})

        def respond(request):
            labels = request["object"]["metadata"]["labels"]
            denial = {"allowed": False, "status": {"code": 500, "message": "no b"}}
            return (500, {}) if "a" in labels else (200, denial if "b" in labels else {"allowed": True})

        webhook.respond = respond
        errors = scene.sync(code=2).json["errors"]
        assert [(error["bundle"][-1], error["reason"]) for error in errors] == [
            ("a", "Refused"),
            ("b", "Refused"),
        ]
        assert cluster.labels(shared) == {"c": "1"}

        webhook.respond = lambda _: (500, {})
        outage = scene.sync(code=2)
        assert set(outage.reasons()) == {"ProgressingWithRetry"}


def test_doctor_asks_what_the_webhook_will(cluster, scene, rancher):
    housed, pinned = (cluster.namespace(annotations={PROJECT: f"c-1:{name}"}) for name in ("p-1", "p-4"))
    moving, plain = cluster.namespace(), cluster.namespace()
    team = cluster.account("fleet-default", may_patch=[housed, moving, plain])
    scene.repo.bundle("housed", housed, {ENFORCE: "baseline"})
    scene.repo.bundle("moving", moving, annotations={PROJECT: "c-1:p-2"})
    scene.repo.bundle("plain", plain, {"team": "a"})
    config = scene.configure(settings(pins=[{"namespaces": [pinned], "labels": {ENFORCE: "restricted"}}]))
    given = scene.repo.path, "--name", scene.repo.name, *config

    visit = Visit(cluster, *given, "--identity", "me")
    assert [each for each in visit.rules("rights", "accounts") if "projects" in each[2]["resources"]] == [
        ("me", None, on_projects("updatepsa", names=["p-4"])),
        (team, None, on_projects("updatepsa", names=["p-1"])),
        (team, None, on_projects("manage-namespaces", names=["p-2"])),
    ]
    visit.grant("accounts")
    scene.sync(*config)
    assert "accounts" in Visit(cluster, *given, "--identity", "me").checks("passed")
