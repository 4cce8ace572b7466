from dataclasses import replace

import pytest

from fleetns._bundle.clusters import TargetCluster
from fleetns._model.declarations import Declaration
from tests.support.trees import fleet_object, read

EAST = TargetCluster(
    name="east",
    labels={"env": "prod", "a.io/zone": "z1"},
    annotations={"note": "${ .ClusterName }", "long": "x" * 100_000},
    values={"size": 3, "ha": True, "db": {"tier": "gold"}},
)
LABELS = "namespaceLabels:\n  "
ENFORCE = "pod-security.kubernetes.io/enforce"
CUSTOMIZED = """\
namespaceLabels: {a: top, b: top}
targetCustomizations:
  - {clusterName: west, namespaceLabels: {a: west, west: only}}
  - {clusterName: east, namespaceLabels: {b: first}}
  - {clusterSelector: {}, namespaceLabels: {b: second}, keepResources: true}
"""


def reading_of(text, *, deployed=False, cluster=EAST, **arguments):
    files = {"web/fleet.yaml": text} | ({"web/a.yaml": ""} if deployed else {})
    return read(files, cluster=cluster, **arguments)


def bundle_of(text, **arguments):
    reading = reading_of(text, **arguments)
    assert reading.errors == ()
    return reading.bundles[0] if reading.bundles else None


def here(fields):
    return f"targetCustomizations: [{{clusterName: east, {fields}}}]\n"


def test_a_whole_declaration():
    text = "name: shop\nnamespace: web\nserviceAccount: sa\npaused: yes\nkeepResources: true\n"
    text += "namespaceLabels: {empty: ~}\nnamespaceAnnotations: {Example.com/Note: any text}"
    assert bundle_of(text) == Declaration(
        name="shop",
        repo="repo",
        path="web",
        namespace="web",
        service_account="sa",
        labels={"empty": ""},
        annotations={"Example.com/Note": "any text"},
        paused=True,
        keep_resources=True,
    )


@pytest.mark.parametrize(
    "saved",
    [
        CUSTOMIZED.replace("\n", "\r\n"),
        CUSTOMIZED.encode("utf-8-sig"),
        CUSTOMIZED.encode("utf-16"),
        b"\xfe\xff" + CUSTOMIZED.encode("utf-16-be"),
        CUSTOMIZED.replace("namespaceLabels", "NamespaceLabels").replace("clusterName", "clustername"),
        f"%YAML 1.1\n---\n{CUSTOMIZED}---\n{{ never read",
        '{\n\t"namespaceLabels": {"a": "top", "b": "first"}\n}',
    ],
)
def test_the_way_a_file_is_saved_makes_no_difference(saved):
    assert bundle_of(saved) == bundle_of(CUSTOMIZED)


@pytest.mark.parametrize(
    ("text", "spec", "namespace"),
    [
        ("# nothing", {}, "default"),
        ("defaultNamespace: a", {}, "a"),
        ("defaultNamespace: a\n" + here("defaultNamespace: b"), {}, "b"),
        ("namespace: c\n" + here("defaultNamespace: b"), {}, "c"),
        ("namespace: c\n" + here("namespace: d"), {}, "d"),
        (here("namespace: d"), {"targetNamespace": "e"}, "e"),
    ],
)
def test_namespace_precedence(text, spec, namespace):
    assert bundle_of(text, **spec).namespace == namespace


def test_only_matching_customizations_count():
    first, every = bundle_of(CUSTOMIZED), bundle_of(CUSTOMIZED + "targetCustomizationMode: AllMatches")
    assert (first.labels, first.keep_resources) == ({"a": "top", "b": "first"}, False)
    assert (every.labels, every.keep_resources) == ({"a": "top", "b": "second"}, True)
    ahead = bundle_of(CUSTOMIZED + "targets: [{clusterName: east, namespaceLabels: {b: target}}]")
    assert ahead.labels["b"] == "target"


def test_what_fleet_would_leak_is_a_warning_if_fleet_deploys_the_bundle():
    def lines(text, **arguments):
        return [each.line for each in reading_of(text, **arguments).warnings if each.reason == "FleetDiffers"]

    assert lines(CUSTOMIZED, deployed=True) == lines(CUSTOMIZED + "helm: {chart: web}") == [3, 5]
    assert lines(CUSTOMIZED) == lines(CUSTOMIZED + "helm: {valuesFiles: [./a.yaml]}", deployed=True) == []
    assert lines(LABELS + "a: ${ .ClusterName }", deployed=True) == [2]
    assert "its keys anyway: label a, label west" in reading_of(CUSTOMIZED, deployed=True).warnings[0].message


WEST = "{clusterName: west, defaultNamespace: w}"
PROD = "{clusterSelector: {matchLabels: {env: prod}}, defaultNamespace: p}"
EVERY = "{clusterSelector: {}, defaultNamespace: all}"
OPEN_TO_EAST = "targetRestrictions: [{clusterName: east}]\n"


@pytest.mark.parametrize(
    ("text", "target", "namespace"),
    [
        (f"targetCustomizations: [{PROD}]", "west", None),
        (f"targetCustomizations: [{WEST}, {PROD}]\n{OPEN_TO_EAST}", "west", "p"),
        (f"targetCustomizations: [{PROD}, {WEST}]\n{OPEN_TO_EAST}", "west", None),
        (f"targetCustomizations: [{PROD}, {EVERY}]\n{OPEN_TO_EAST}", "west", "p"),
        (f"targetCustomizations: [{PROD}]\ntargetRestrictions: [{{clusterName: north}}]", "west", None),
        (f"targetCustomizations: [{PROD}]\ntargetRestrictions: [{{clusterName: north}}]", "east", "p"),
        (OPEN_TO_EAST, "west", None),
        (
            f"targets: [{PROD}, {EVERY}]\noverrideTargets: []\ntargetCustomizationMode: AllMatches",
            "west",
            "p",
        ),
        (
            f"targets: [{PROD}]\noverrideTargets: []\ntargetRestrictions: [{{clusterName: west}}]",
            "east",
            None,
        ),
    ],
)
def test_each_target_restriction_turns_the_last_customization_into_a_target(text, target, namespace):
    bundle = bundle_of(text, targets=[{"clusterName": target}])
    assert (bundle and bundle.namespace) == namespace


@pytest.mark.parametrize(
    ("text", "target", "applies"),
    [
        ("", "east", True),
        ("", "west", False),
        (here("namespace: a"), "west", False),
        (here("doNotDeploy: true"), "east", False),
        ("overrideTargets: [{clusterName: east}]", "west", True),
        ("overrideTargets: [{clusterName: west}]", "east", False),
        ("overrideTargets: []\n" + here("namespace: a"), "west", True),
        ("overrideTargets: []\ntargets: [{clusterName: west}]", "east", False),
    ],
)
def test_which_clusters_a_bundle_is_for(text, target, applies):
    assert (bundle_of(text, targets=[{"clusterName": target}]) is not None) is applies


def test_a_paused_cluster_pauses_everything():
    reading = reading_of("", cluster=replace(EAST, paused=True))
    assert (reading.policy.paused, reading.bundles[0].paused) == (True, True)


LISTED = [fleet_object("Policy", "p", allowedServiceAccounts=["given", "other"])]
DEFAULTED = [fleet_object("Policy", "p", gitRepo={"defaultServiceAccount": "given"})]
RESTRICTED = [fleet_object("GitRepoRestriction", "r", allowedServiceAccounts=["given", "other"])]


@pytest.mark.parametrize(
    ("text", "given", "objects", "account"),
    [
        ("", "", [], None),
        ("serviceAccount: own\n" + here("serviceAccount: other"), "", [], "other"),
        ("serviceAccount: own", "given", LISTED, "given"),
        ("serviceAccount: own", "", DEFAULTED, "given"),
        (here("serviceAccount: given"), "given", [], "given"),
        (here("serviceAccount: other"), "given", LISTED, "other"),
    ],
)
def test_account_precedence(text, given, objects, account):
    assert bundle_of(text, serviceAccount=given, objects=objects).service_account == account


@pytest.mark.parametrize(
    ("text", "given", "objects", "words"),
    [
        (here("serviceAccount: other"), "given", [], "may not replace"),
        (here("serviceAccount: other"), "", DEFAULTED, "may not replace"),
        (here("serviceAccount: other"), "given", RESTRICTED, "may not replace"),
        (here("serviceAccount: admin"), "given", LISTED, "does not allow"),
        ("targets: [{clusterName: west, serviceAccount: admin}]", "given", LISTED, "does not allow"),
        ("serviceAccount: admin", "", LISTED, "does not allow"),
        ("serviceAccount: fleet-agent", "", [], "agent's own"),
        (here("serviceAccount: fleetns"), "", [], "agent's own"),
        (here("serviceAccount: '-'"), "", [], "not a valid service account name"),
    ],
)
def test_accounts_that_a_fleet_file_may_not_name(text, given, objects, words):
    reading = reading_of(text, serviceAccount=given, objects=objects)
    assert (reading.bundles, reading.broken) == ((), {"repo-web": "web"})
    assert words in reading.errors[0].message


def test_unquoted_booleans_and_integers_are_taken_as_typed():
    reading = reading_of("namespaceLabels: {a: true, 7: 42}\n" + here("namespaceLabels: {b: false}"))
    assert reading.bundles[0].labels == {"a": "true", "7": "42", "b": "false"}
    assert [each.field for each in reading.warnings] == ["namespaceLabels.a", "namespaceLabels.7"]


@pytest.mark.parametrize(
    ("value", "expanded"),
    [
        ("${ .ClusterName }-${.ClusterLabels.env}", "east-prod"),
        ('${ index .ClusterLabels "a.io/zone" }', "z1"),
        ("${ .ClusterAnnotations.note }", "${ .ClusterName }"),
        ('${ .ClusterValues.db.tier } ${ index .ClusterValues "db" "tier" }', "gold gold"),
        ("${ .ClusterValues.size } ${ .ClusterValues.ha }", "3 true"),
        ("${HOME} ${ .ClusterName | upper } {{ x }}", "${HOME} ${ .ClusterName | upper } {{ x }}"),
    ],
)
def test_lookups(value, expanded):
    assert bundle_of(f"namespaceAnnotations:\n  a: {value}").annotations == {"a": expanded}


@pytest.mark.parametrize(
    ("text", "line", "field", "words"),
    [
        ("- a list", 1, None, "mapping"),
        ("a: b\n c: d", 2, None, "invalid YAML"),
        ("namespaceLabels: []", 1, "namespaceLabels", "mapping"),
        (LABELS + "a: yes", 2, "namespaceLabels.a", 'Quote it: "yes"'),
        (LABELS + "on: x", 2, "namespaceLabels.on", 'Quote it: "on"'),
        (LABELS + "a: [b]", 2, "namespaceLabels.a", "must be text"),
        (LABELS + "a: two words", 2, "namespaceLabels.a", "not a valid label value"),
        (LABELS + "a: " + "x" * 64, 2, "namespaceLabels.a", "not a valid label value"),
        (LABELS + 'a: "b\\n"', 2, "namespaceLabels.a", "not a valid label value"),
        (LABELS + "Example.com/a: b", 2, "namespaceLabels.Example.com/a", "not a valid label key"),
        (LABELS + '"\\e[2J": b', 2, "namespaceLabels.'\\x1b[2J'", "not a valid label key"),
        (LABELS + "fleetns.io/a: b", 2, "namespaceLabels.fleetns.io/a", "reserved"),
        (
            LABELS + "kubernetes.io/metadata.name: b",
            2,
            "namespaceLabels.kubernetes.io/metadata.name",
            "itself",
        ),
        (LABELS + f"{ENFORCE}d: baseline", 2, f"namespaceLabels.{ENFORCE}d", f"Did you mean {ENFORCE}?"),
        (LABELS + f"{ENFORCE}: strict", 2, f"namespaceLabels.{ENFORCE}", "not a Pod Security level"),
        (LABELS + "a: ${ .ClusterLabels.gone }", 2, "namespaceLabels.a", "has no key 'gone'"),
        (LABELS + "a: ${ .ClusterValues.db }", 2, "namespaceLabels.a", "is not text"),
        (LABELS + "a: " + "${ .ClusterAnnotations.long }" * 9, 2, "namespaceLabels.a", "longer than"),
        ("namespaceAnnotations: {a/b/c: d}", 1, "namespaceAnnotations.a/b/c", "not a valid annotation key"),
        (f"namespaceAnnotations: {{a: {'x' * 2**18}}}", 1, "namespaceAnnotations.a", "256 KiB"),
        (LABELS + "\n  ".join(f"k{n}: v" for n in range(1001)), 1002, "namespaceLabels.k1000", "1,000 keys"),
        ("name: Web", 1, "name", "not a valid bundle name"),
        ("namespace: ../x", 1, "namespace", "not a valid namespace name"),
        (here("namespace: '-'"), 1, "targetCustomizations[0].namespace", "not a valid namespace name"),
        ("paused: 'true'", 1, "paused", "without quotes"),
        ("targetCustomizationMode: All", 1, "targetCustomizationMode", "AllMatches"),
        ("targets: {clusterName: a}", 1, "targets", "list"),
        ("targets: [" + "{}," * 10_001 + "]", 1, "targets", "10,000 entries"),
        (
            "targets:\n- clusterSelector:\n    matchExpressions:\n    - {key: a, operator: In}",
            4,
            "targets[0].clusterSelector.matchExpressions[0]",
            "needs values",
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_errors_give_file_line_and_field(text, line, field, words):
    reading = reading_of(text)
    (error,) = reading.errors
    assert (error.bundle, error.file, error.line, error.field) == ("repo-web", "web/fleet.yaml", line, field)
    assert words in str(error)
    assert (reading.bundles, reading.broken) == ((), {"repo-web": "web"})


def test_all_errors_come_at_once_under_the_bundles_own_name():
    reading = reading_of("namespaceLabels:\n  a: b c\n  d: 1.30\npaused: maybe\nnamespace: X\nname: shop")
    assert [(each.bundle, each.line) for each in reading.errors] == [("shop", line) for line in (2, 3, 4, 5)]
    assert reading.broken == {"shop": "web"}


def test_a_flood_of_errors_is_cut_short():
    errors = reading_of(LABELS + "\n  ".join(f"k{n}: no" for n in range(500))).errors
    assert (len(errors), errors[-1].message) == (101, "only the first 100 problems are shown")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("namespace_labels: {a: b}", "Did you mean namespaceLabels?"),
        ("targetNamespace: web", "Did you mean namespace?"),
        (here("namespaceLabel: {a: b}"), "Did you mean namespaceLabels?"),
        (f"labels: {{{ENFORCE}: baseline}}", "Move this to namespaceLabels"),
        (f"namespaceAnnotations: {{{ENFORCE}: baseline}}", "Move this to namespaceLabels"),
        (f"namespaceLabels:\n{ENFORCE}: baseline", "Indent it under namespaceLabels"),
        ("helm: {namespaceLabels: {a: b}}", "ignored under helm"),
        ("namespaceLabels: {a: b}\nnamespaceLabels: {c: d}", "written twice"),
        ("---\n# heading\n---\nnamespaceLabels: {a: b}", "only the first document"),
        ("targets: [{clusterSelector: {env: prod}}]", "matchLabels, matchExpressions"),
        ("overrideTargets: [{clusterSelecter: {}}]", "Did you mean clusterSelector?"),
        ("targets: [{clusterSelector: {matchLabels: {a: true}}}]", "Fleet refuses this file"),
        ("targets: [{clusterName: west, namespaceLabels: {a: b c}}]", "not a valid label value"),
        ("namespaceAnnotations:\n  a: ${ .ClusterLabels.my-key }", "not a look-up"),
        ("namespaceAnnotations:\n  a: ${ .DefaultNamespace }.${ .ClusterName }", "not a look-up"),
        ("namespaceAnnotations:\n  a: ${ upper .Values.team }", "not a look-up"),
        ("namespaceAnnotations:\n  a: ${ClusterName}", "not a look-up"),
        ("namespaceAnnotations: {u: http://h/p?q=1}", "Fleet refuses this file"),
        ('namespaceAnnotations: {u: "a\\/b"}', "Fleet refuses this file"),
        ("targets: [{clusterSelector: {matchLabels: {a: b c}}}]", "Fleet refuses this selector"),
        ("overrideTargets: [{clusterGroupSelector: {matchLabels: {a b: c}}}]", "Fleet refuses this selector"),
    ],
)
def test_warnings(text, words):
    reading = reading_of(text)
    (warning,) = reading.warnings
    assert words in str(warning)
    assert warning.line
    assert not reading.errors
