"""The floor, holdOnViolations and pins, on the real server."""

import pytest
import yaml

from tests.support.scene import ENFORCE, impersonated, settings

VERSION = f"{ENFORCE}-version"


def floor(scene, default=None, exempt=(), **more):
    spec = {"floor": "baseline", **more}
    if default:
        admission = {
            "apiVersion": "pod-security.admission.config.k8s.io/v1",
            "kind": "PodSecurityConfiguration",
            "defaults": {"enforce": default},
            "exemptions": {"namespaces": list(exempt)},
        }
        (scene.directory / "admission.yaml").write_text(yaml.safe_dump(admission))
        spec["admissionConfiguration"] = str(scene.directory / "admission.yaml")
    return scene.configure(settings(podSecurity=spec))


@pytest.mark.parametrize(
    ("before", "then"),
    [({}, {ENFORCE: "privileged"}), ({}, {}), ({ENFORCE: "privileged"}, {})],
    ids=["setting", "pruning", "giving back"],
)
def test_the_floor_holds_and_the_other_keys_still_apply(scene, cluster, before, then):
    ns = cluster.namespace(labels=before)
    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "old": "1"})
    scene.sync(*floor(scene))
    scene.repo.bundle("app", ns, {**then, "new": "1"})
    for _ in range(2):
        (error,) = scene.sync(*floor(scene), code=2).json["errors"]
        assert (error["reason"], error["bundle"]) == ("BelowFloor", f"{scene.repo.name}-app")
        assert ENFORCE in error["message"] and "exemptNamespaces" in error["remedy"]
        assert cluster.labels(ns) == {ENFORCE: "restricted", "new": "1"}
    scene.sync(*floor(scene, exemptNamespaces=["ns-*"]))
    assert cluster.labels(ns) == {**before, **then, "new": "1"}


def test_a_namespace_is_not_created_below_the_floor(scene, cluster):
    bare, labelled = cluster.unique("new"), cluster.unique("new")
    scene.repo.bundle("bare", bare, {"a": "1"})
    scene.repo.bundle("a-first", labelled, {"a": "1"})
    scene.repo.bundle("labelled", labelled, {ENFORCE: "baseline"})
    assert scene.sync("--create-namespaces", *floor(scene), code=2).json["created"] == [labelled]
    assert cluster.labels(labelled) == {"a": "1", ENFORCE: "baseline"}
    assert scene.sync("--create-namespaces", *floor(scene, default="baseline")).json["created"] == [bare]


def test_below_the_floor_other_edits_and_tightening_go_through(scene, cluster):
    ns = cluster.namespace(labels={ENFORCE: "privileged"})
    for level in ("privileged", "baseline"):
        scene.repo.bundle("app", ns, {ENFORCE: level, "a": level})
        scene.sync(*floor(scene, floor="restricted"))
        assert cluster.labels(ns) == {ENFORCE: level, "a": level}


def test_an_older_version_weakens_and_is_refused_only_below_its_floor(scene, cluster):
    ns, config = cluster.namespace(labels={ENFORCE: "baseline"}), floor(scene, floorVersion="v1.30")
    scene.repo.bundle("app", ns, {VERSION: "v1.30"})
    assert scene.sync(*config).json["changes"][0]["podSecurity"] == "weakening"
    scene.repo.bundle("app", ns, {VERSION: "v1.9"})
    assert scene.sync(*config, code=2).reasons() == ["BelowFloor"]


def test_the_diff_goes_by_the_clusters_defaults_and_exemptions(scene, cluster):
    ns, exempt = cluster.namespace(), cluster.namespace()
    scene.repo.bundle("app", ns, {ENFORCE: "baseline"})
    scene.sync()
    scene.repo.bundle("app", ns)
    scene.repo.bundle("exempt", exempt, {ENFORCE: "restricted"})
    changes = scene.diff(*floor(scene, default="restricted", exempt=[exempt]), code=1).json["changes"]
    assert {change["namespace"]: (change["podSecurity"], change["note"]) for change in changes} == {
        ns: ("tightening", "falls to the cluster's default restricted"),
        exempt: (None, "has no effect: the cluster exempts this namespace"),
    }


def test_a_stricter_level_waits_for_clean_pods_but_a_repair_does_not(scene, cluster):
    ns, config = cluster.namespace(), scene.configure(settings(podSecurity={"holdOnViolations": True}))
    cluster.privileged_pod(ns, "legacy")
    scene.repo.bundle("app", ns, {ENFORCE: "baseline", "a": "1"})
    assert "legacy" in scene.sync(*config).json["pending"][0]["message"]
    assert cluster.labels(ns) == {"a": "1"}
    scene.diff(*config, code=0)
    cluster.delete(f"/api/v1/namespaces/{ns}/pods/legacy?gracePeriodSeconds=0")
    scene.sync(*config)
    assert cluster.labels(ns)[ENFORCE] == "baseline"

    cluster.edit(ns, {ENFORCE: "privileged"})
    cluster.privileged_pod(ns, "intruder")
    scene.sync(*config)
    assert cluster.labels(ns)[ENFORCE] == "baseline"


class TestPins:
    def pin(self, scene, *namespaces, **labels):
        return scene.configure(
            settings(pins=[{"namespaces": list(namespaces), "labels": labels}] * bool(labels))
        )

    def test_are_forced_written_only_when_wrong_and_released_in_place(self, scene, cluster):
        wrong, right = cluster.namespace(labels={"a": "theirs"}), cluster.namespace(labels={"a": "pinned"})
        cluster.account("fleet-default", "*")
        mark = cluster.mark()
        for _ in range(2):
            scene.command("sync", *self.pin(scene, wrong, right, a="pinned"))
        assert [(e["objectRef"]["name"], impersonated(e)) for e in cluster.writes(mark)] == [(wrong, None)]
        assert cluster.owners(wrong, "a") == {"fleetns-pins"}
        scene.command("sync", *self.pin(scene))
        assert (cluster.labels(wrong), cluster.owners(wrong, "a")) == ({"a": "pinned"}, set())

    def test_no_bundle_overrides_one_even_in_a_run_without_the_settings(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"a": "bundle", "b": "1"})
        for config in (self.pin(scene, ns, a="pinned"), ()):
            assert scene.sync(*config, code=2).reasons() == ["Pinned"]
            assert cluster.labels(ns) == {"a": "pinned", "b": "1"}
        scene.command("release", "--pins")
        assert scene.sync().changes == [("update", "a", "pinned", "bundle")]

    def test_one_takes_over_before_a_bundle_drops_the_key(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"a": "same"})
        scene.sync()
        scene.repo.bundle("app", ns)
        assert scene.sync(*self.pin(scene, ns, a="same")).changes == []
        assert cluster.owners(ns, "a") == {"fleetns-pins"}
