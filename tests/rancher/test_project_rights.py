"""What fleetns expects Rancher's webhook to ask is what the mock asks, when the real server calls it."""

from itertools import product

from fleetns._model.keys import Field, Key, keyed
from fleetns._podsecurity.rancher import ProjectRight, is_project_id, rights_needed
from tests.support.rancher import PROJECT
from tests.support.scene import ENFORCE

LABELS = [{"team": "a"}, {ENFORCE: "baseline"}, {ENFORCE: "baseline", f"{ENFORCE}-version": "latest"}]
ANNOTATIONS = [{}, *({PROJECT: value} for value in ("c-1:p-1", "c-1:p-2:x", "p-1", ""))]


def test_each_right_comes_with_the_keys_that_need_it():
    after = keyed({ENFORCE: "baseline", "team": "a"}, {PROJECT: "c-1:p-1"})
    assert rights_needed({}, after) == {
        ProjectRight("updatepsa", "p-1", "c-1"): [Key(Field.LABEL, ENFORCE)],
        ProjectRight("manage-namespaces", "p-1"): [Key(Field.ANNOTATION, PROJECT)],
    }


def test_the_rights_are_those_that_the_webhook_asks_for(cluster, plane, rancher):
    existing = [None, ({}, {}), ({ENFORCE: "baseline"}, {PROJECT: "c-1:p-1"})]
    for before in existing:
        name = cluster.namespace("ns", *before) if before else cluster.unique("ns")
        method, path = ("PUT", f"/api/v1/namespaces/{name}") if before else ("POST", "/api/v1/namespaces")
        for labels, annotations in product(LABELS, ANNOTATIONS):
            rancher.asked.clear()
            body = {"metadata": {"name": name, "labels": labels, "annotations": annotations}}
            answer = plane.request(method, f"{path}?dryRun=All", body)
            rights = rights_needed(keyed(*before) if before else {}, keyed(labels, annotations))
            assert [attributes for _, attributes in rancher.asked] == [right.attributes for right in rights]
            assert (answer.status == 500) == (not is_project_id(annotations.get(PROJECT, ":")))
