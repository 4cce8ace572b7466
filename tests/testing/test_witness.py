"""The check that every test gets: it must fail on each sort of lie, and on nothing else."""

import pytest

from tests.support.cluster import eventually
from tests.support.lies import StatusHistory
from tests.support.scene import install_crds

READY, NOT_READY = {"Ready": "True"}, {"Ready": "False", "Stalled": "True"}


class Bundle:
    """A NamespaceBundle that declares a=1, whose status the test writes under fleetns's name."""

    def __init__(self, cluster, witnesses, labels):
        self._cluster, self._witnesses = cluster, witnesses
        self.ns = cluster.namespace(labels=labels)
        spec = {"repo": "repo", "bundle": "app", "namespace": self.ns, "labels": {"a": "1"}}
        metadata = {"name": "app", "namespace": cluster.agent_namespace}
        kind = {"apiVersion": "fleetns.io/v1alpha1", "kind": "NamespaceBundle"}
        cluster.apply({**kind, "metadata": metadata, "spec": spec})
        self._path = f"/apis/fleetns.io/v1alpha1/namespaces/{cluster.agent_namespace}/namespacebundles/app"

    def say(self, conditions, **more):
        stamps = {"observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z"}
        words = {"reason": "Told", "message": self._cluster.unique("message")}
        listed = [{"type": name, "status": state, **words, **stamps} for name, state in conditions.items()]
        status = {"observedGeneration": 1, "conditions": listed, **more}
        answer = self._cluster.plane.request(
            "PATCH",
            f"{self._path}/status?fieldManager=fleetns",
            [{"op": "add", "path": "/status", "value": status}],
            content_type="application/json-patch+json",
        )
        assert answer.status == 200, answer.body

    def stop_tracking(self):
        """As fleetns does when it changes the spec."""
        patch = [{"op": "add", "path": "/metadata/managedFields", "value": [{}]}]
        answer = self._cluster.plane.request(
            "PATCH", self._path, patch, content_type="application/json-patch+json"
        )
        assert "managedFields" not in answer.body["metadata"]

    def change(self, old):
        return {
            "namespace": self.ns,
            "field": "label",
            "key": "a",
            "action": "update",
            "old": old,
            "new": "1",
        }

    def check(self):
        witness = self._witnesses[self._cluster.plane]
        witness.catch_up()
        witness.catch_up_on_namespaces()
        self._witnesses.check()

    def is_caught(self, *words):
        with pytest.raises(pytest.fail.Exception) as failure:
            self.check()
        (lie,) = str(failure.value).splitlines()[1:]
        return all(word in lie for word in words)


@pytest.fixture
def bundle(cluster, witnesses):
    install_crds(cluster)
    eventually(lambda: witnesses[cluster.plane].watches("namespacebundles"))
    return lambda **labels: Bundle(cluster, witnesses, labels)


def test_each_contradiction_is_caught_though_the_next_status_mends_it(bundle):
    app = bundle(a="1")
    for conditions, more, words in (
        ({**READY, "Stalled": "True"}, {}, "Ready=True stands beside Stalled"),
        ({**READY, "Reconciling": "True"}, {}, "Ready=True stands beside Reconciling"),
        ({**NOT_READY, "Reconciling": "True"}, {}, "Reconciling stands beside Stalled"),
        ({"Ready": "False", "Stalled": "False"}, {}, "not True"),
        ({"Stalled": "True"}, {}, "no Ready"),
        (READY, {"errors": ["refused"]}, "beside errors"),
        (READY, {"changes": [app.change("0")]}, "beside changes"),
        (READY, {"observedGeneration": 0}, "different generations"),
    ):
        app.say(conditions, **more)
        app.say(READY)
        assert app.is_caught(words)


def test_a_lie_is_caught_where_the_server_does_not_track_who_writes(bundle):
    app = bundle(a="forced")
    app.stop_tracking()
    app.say(READY)
    assert app.is_caught("Ready=True, though")


def test_ready_is_a_lie_before_the_namespace_matches(bundle, cluster):
    app = bundle(a="forced")
    app.say(READY)
    cluster.edit(app.ns, {"a": "1"})
    assert app.is_caught("a is 'forced', not '1'")


def test_ready_is_a_lie_while_the_bundle_holds_a_key_that_it_has_dropped(bundle, cluster):
    app = bundle()
    metadata = {"name": app.ns, "labels": {"a": "1", "dropped": "1"}}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, manager="fleetns/repo/app")
    app.say(READY)
    assert app.is_caught("dropped is '1', not None")


def test_the_label_with_the_namespaces_name_may_be_held_undeclared(bundle, cluster):
    app = bundle(a="1")
    metadata = {"name": app.ns, "labels": {"kubernetes.io/metadata.name": app.ns}}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, manager="fleetns/repo/app")
    assert "fleetns/repo/app" in cluster.owners(app.ns, "kubernetes.io/metadata.name")
    app.say(READY)
    app.check()


def test_an_excuse_ends_with_its_block(bundle, cluster, witnesses):
    app = bundle(a="forced")
    with witnesses.excusing(cluster.plane):
        app.say(READY)
    app.check()
    app.say(READY)
    assert app.is_caught("a is 'forced'")


def test_drift_is_no_lie_until_the_writer_has_shown_that_it_knows(bundle, cluster):
    app = bundle(a="1")
    cluster.edit(app.ns, {"a": "drifted"})
    app.say(READY)
    app.check()
    app.say(NOT_READY, changes=[app.change("drifted")])
    app.say(READY)
    assert app.is_caught("a is 'drifted'")
    cluster.edit(app.ns, {"a": "1"})
    app.say(READY)
    cluster.remove_namespace(app.ns)  # With nobody left to write a status.
    app.check()


def test_or_until_it_should_have_known(bundle, cluster, monkeypatch):
    app = bundle(a="1")
    cluster.edit(app.ns, {"a": None})
    app.say(READY)
    app.check()
    monkeypatch.setattr(StatusHistory, "STALE_AFTER_SECONDS", 0)
    app.say(READY)
    assert app.is_caught("a is None")
