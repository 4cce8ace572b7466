"""Why keys that a file has do not reach a namespace on this cluster."""

import pytest
import yaml

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.reader import RepoReader
from tests.support.trees import read

DEV = TargetCluster(name="dev-1", labels={"env": "dev"}, groups={"default": {}}, groups_known=True)
TOP = "defaultNamespace: gpu\nnamespaceLabels: {team: ml}\n"
PROD = "clusterSelector: {matchLabels: {env: prod}}"


def customized(*entries, top=TOP):
    return top + "targetCustomizations:\n" + "".join(f"- {{{entry}}}\n" for entry in entries)


def notes(text, cluster=DEV, **spec):
    reading = read({"app/fleet.yaml": text}, cluster=cluster, **spec)
    for note in reading.notes:
        assert (note.repo, note.bundle, note.file) == ("repo", "repo-app", "app/fleet.yaml")
        assert note.reason == "NoMatch" and note.remedy and len(str(note)) < 1024
    return [(note.namespace, note.line, note.message) for note in reading.notes]


@pytest.mark.parametrize(
    ("criteria", "why"),
    [
        (PROD, "clusterSelector wants env=prod, and this cluster has env=dev"),
        ("clusterName: prod-1", "clusterName wants prod-1, and this cluster is dev-1"),
        ("clusterGroup: edge", "clusterGroup wants edge, and this cluster's groups are default"),
        (
            "clusterName: dev-1, clusterSelector: {matchExpressions: [{key: gpu, operator: Exists}]}",
            "clusterSelector wants gpu, and this cluster has no label gpu",
        ),
        (
            "clusterGroupSelector: {matchLabels: {tier: gold}}",
            "clusterGroupSelector wants a group with tier=gold, and this cluster's groups are default",
        ),
        ("keepResources: true", "it has no criteria"),
    ],
)
def test_a_customization_that_does_not_match_names_what_it_wants_and_what_is_here(criteria, why):
    keys = "namespaceLabels: {team: ml, quota: big}, namespaceAnnotations: {owner: x}"
    assert notes(customized(f"name: big, {criteria}, {keys}")) == [
        ("gpu", 4, f"the customization big (label quota, annotation owner) does not match: {why}")
    ]


@pytest.mark.parametrize(
    ("text", "spec", "expected"),
    [
        pytest.param(
            customized("name: all, clusterSelector: {}", "clusterName: dev-1, namespaceLabels: {team: ai}"),
            {},
            [("gpu", 5, "targetCustomizations[1] (label team) matches, but all matches first")],
            id="loses under FirstMatch",
        ),
        pytest.param(
            customized(f"name: prod, {PROD}, namespace: gpu-prod"),
            {},
            [("gpu-prod", 4, "prod (label team), which names this namespace, does not match")],
            id="would have changed the namespace",
        ),
        pytest.param(
            customized("name: dev, clusterName: dev-1, defaultNamespace: lab"),
            {},
            [("gpu", 1, "keys (label team) go to lab, because defaultNamespace in the customization dev")],
            id="has changed the namespace",
        ),
        pytest.param(
            TOP + "namespace: lab",
            {},
            [("gpu", 1, "go to lab, because namespace on line 3")],
            id="both fields",
        ),
        pytest.param(
            customized(f"{PROD}, namespace: gpu-prod, namespaceLabels: {{quota: big}}"),
            {"targetNamespace": "tenant"},
            [
                ("gpu", 1, "(label team) go to tenant, because the GitRepo's targetNamespace"),
                ("gpu-prod", 4, "(label quota, label team) go to tenant, because the GitRepo's"),
                ("tenant", 4, "(label quota) does not match"),
            ],
            id="targetNamespace",
        ),
        pytest.param(
            TOP.replace("defaultNamespace", "targetNamespace"),
            {},
            [("gpu", 1, "(label team) go to default, because targetNamespace is ignored")],
            id="a field that is not read",
        ),
        pytest.param(
            customized(
                "name: not-dev, clusterName: dev-1, doNotDeploy: true", f"{PROD}, namespace: gpu-prod"
            ),
            {},
            [
                (
                    "gpu",
                    4,
                    "(label team) is not for this cluster: the customization not-dev matches, and has",
                ),
                ("gpu-prod", 4, "doNotDeploy"),
            ],
            id="doNotDeploy",
        ),
        pytest.param(
            TOP + "overrideTargets: [{clusterName: prod-1}]",
            {},
            [("gpu", 3, "overrideTargets do not match: clusterName wants prod-1, and this cluster is dev-1")],
            id="overrideTargets",
        ),
        pytest.param(
            customized(f"{PROD}, namespaceLabels: {{quota: big}}") + "overrideTargets: []",
            {},
            [("gpu", 5, "(label team, label quota) is not for this cluster: overrideTargets is empty")],
            id="empty overrideTargets",
        ),
        pytest.param(
            TOP,
            {"targets": [{"clusterGroup": "edge"}, {"clusterName": "prod-1"}]},
            [("gpu", 2, "the GitRepo's targets do not match: clusterGroup wants edge, and this")],
            id="the GitRepo's targets",
        ),
    ],
)
def test_each_cause_has_one_note_in_each_namespace(text, spec, expected):
    found = sorted(notes(text, **spec))
    assert [each[:2] for each in found] == [each[:2] for each in expected]
    for (_, _, message), (_, _, part) in zip(found, expected, strict=True):
        assert part in message


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        (TOP, {}),
        (TOP, {"targetNamespace": "gpu"}),
        ("namespaceLabels: {team: ml}", {"targetNamespace": "tenant"}),
        (customized(f"{PROD}, namespaceLabels: {{team: ml}}", f"{PROD}, helm: {{}}"), {}),
        (customized(f"{PROD}, doNotDeploy: true, namespaceLabels: {{a: b}}"), {}),
        (
            customized(*(f"clusterSelector: {{}}, namespaceLabels: {{{key}: x}}" for key in "ab"))
            + "targetCustomizationMode: AllMatches",
            {},
        ),
        (customized(f"{PROD}, namespace: other", top="namespace: gpu\n"), {"targetNamespace": "tenant"}),
        ("namespace: gpu", {"targets": [{"clusterName": "prod-1"}]}),
    ],
)
def test_there_is_no_note_where_no_key_is_lost(text, spec):
    assert notes(text, **spec) == []


def test_a_cluster_that_nobody_has_described_is_told_how_to():
    reading = read({"fleet.yaml": customized(f"{PROD}, namespaceLabels: {{a: b}}")})
    assert "--cluster-label" in reading.notes[0].remedy


def test_notes_are_few_and_short_whatever_the_file_holds():
    long = {f"{'k' * 200}.example/{number}": "\x1b[2J" for number in range(30)}
    alike = [{"clusterName": f"c{number}", "namespaceLabels": {"team": "ai"}} for number in range(300)]
    odd = {"name": "\x1b[2J" * 500, "clusterName": "x" * 5000, "namespaceAnnotations": long}
    apart = [{"clusterName": f"c{number}", "namespace": f"ns-{number}"} for number in range(300)]
    found = notes(TOP + yaml.safe_dump({"targetCustomizations": [*alike, odd, *apart]}))
    here = [message for namespace, _, message in found if namespace == "gpu"]
    assert (len(found), len(here)) == (103, 4)
    assert "annotation kkk" in here[0] and here[0].isprintable(), "a key that is absent comes first"
    assert here[3] == "298 more customizations (label team) do not apply here"


@pytest.mark.parametrize(
    ("text", "spec", "namespace"),
    [
        ("defaultNamespace: gpu\nnamespaceLabels: {'a b': c}", {}, "gpu"),
        ("defaultNamespace: gpu\nnamespaceLabels: [", {}, "gpu"),
        ("defaultNamespace: lab\nnamespace: 'gpu' # quoted\n\tnamespaceLabels:", {}, "gpu"),
        ("defaultNamspace: gpu\nnamespaceLabels: {a: b}", {}, "gpu"),
        (customized("clusterName: dev-1, namespace: lab, namespaceLabels: {a: 1.30}"), {}, "lab"),
        ("namespaceLabels: [", {"targetNamespace": "tenant"}, "tenant"),
        ("namespaceLabels: {'a b': c}", {}, "default"),
        ("defaultNamespace: gpu\nnamespaceLables: {a: b}", {"targets": [{"clusterName": "x"}]}, "gpu"),
        ("namespaceLabels: [", {}, None),
        ("namespace: Not_A_Name\nnamespaceLabels: {a: b}", {}, None),
        ("namespace: [gpu]\nnamespaceLabels: {a: b}", {}, None),
    ],
)
def test_a_bundle_with_problems_and_no_declaration_is_placed_where_that_can_be_known(text, spec, namespace):
    reading = read({"app/fleet.yaml": text}, cluster=DEV, **spec)
    problems = (*reading.warnings, *reading.errors)
    assert problems and not reading.bundles and not any(each.namespace for each in problems)
    assert reading.namespaces.get("repo-app") == namespace


def test_a_bundle_that_broke_as_it_moved_shows_in_both_namespaces():
    reader = RepoReader()
    read({"app/fleet.yaml": f"name: web\n{TOP}"}, reader=reader)
    reading = read({"app/fleet.yaml": "name: web\nnamespace: lab\nnamespaceLabels: ["}, reader=reader)
    assert reading.namespace_of("web") == "gpu"
    assert [(each.bundle, each.namespace, each.reason) for each in reading.notes] == [
        ("web", "lab", "Invalid")
    ]


def test_a_name_collision_shows_in_the_namespace_of_each_bundle():
    reading = read({f"{ns}/fleet.yaml": f"name: same\n{TOP.replace('gpu', ns)}" for ns in ("a", "b")})
    assert reading.namespaces == {"same": "a"}
    assert [(each.namespace, each.reason) for each in reading.notes] == [("b", "NameCollision")]
