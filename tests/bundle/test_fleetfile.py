import pytest

from fleetns._bundle.checks import checked_maps
from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.fleetfile import parse_fleet_file
from fleetns._bundle.report import Report, Value
from fleetns._bundle.usedparts import fleet_documents

ENFORCE = "pod-security.kubernetes.io/enforce"
ENTRY = "targetCustomizations:\n- clusterName: east\n  "


def parsed(text):
    report = Report("repo", "web", "fleet.yaml")
    file = parse_fleet_file(fleet_documents(text.encode(), "fleet.yaml"), report)
    checked_maps(file.options.labels, file.options.annotations, TargetCluster(), report)
    return file, report


def near_miss_in(text):
    _, report = parsed(text)
    (warning,) = report.warnings
    assert (report.errors, report.has_near_miss, warning.reason) == ((), True, "Ignored")
    return warning


SLIPS = {
    "namespaceLabels": "namespaceLables namespace_labels namespace-labels NAMESPACE_LABELS namespace.labels "
    "namespaceLabel namespacesLabels namspaceLabels nsLabels ns_labels labelsNamespace labelsNs "
    "targetNamespaceLabels defaultNamespaceLabels",
    "namespaceAnnotations": "namespaceAnotations namespace_annotations namespaceAnnotation nsAnnotations "
    "annotationsNamespace namespaceAnnots",
    "targetCustomizations": "targetCustomisations targetCustomization target_customizations customizations "
    "targetKustomizations clusterCustomizations",
    "targetCustomizationMode": "targetCustomizationsMode customizationMode",
    "targets": "target",
    "overrideTargets": "overrideTarget overideTargets targetOverrides",
    "clusterSelector": "clusterSelecter clusterSelectors cluster_selector selector clusterLabels matchLabels",
    "clusterName": "clusterNames cluster-name cluster clusters",
    "clusterGroup": "clusterGroups clusterGroupName",
    "clusterGroupSelector": "clusterGroupsSelector groupSelector",
    "namespace": "namspace targetNamespace ns",
    "defaultNamespace": "defaultNamepsace defaultNs",
    "serviceAccount": "serviceAccountName",
    "keepResources": "keepResource",
    "paused": "pause",
    "doNotDeploy": "dontDeploy",
}


@pytest.mark.parametrize(("meant", "typed"), [(name, slip) for name in SLIPS for slip in SLIPS[name].split()])
def test_a_misspelt_field_is_a_near_miss(meant, typed):
    for text, line in ((f"{typed}: {{a: b}}", 1), (f"{ENTRY}{typed}: {{a: b}}", 3)):
        warning = near_miss_in(text)
        assert (warning.line, warning.remedy) == (line, f"Did you mean {meant}?")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (ENTRY + "clusterSelector: {env: prod}", 3, "matchLabels, matchExpressions"),
        (ENTRY + "clusterGroupSelector: {matchLabel: {a: b}}", 3, "matchLabels, matchExpressions"),
        (ENTRY + "clusterSelector:\n    namespaceLabels: {a: b}", 4, "matchLabels, matchExpressions"),
        (
            "overrideTargets:\n- clusterSelector: {matchExpressions: [{key: a, operator: Exists, value: b}]}",
            2,
            "values",
        ),
        ("helm:\n  namespaceLabels: {a: b}", 2, "ignored under helm"),
        ("helm:\n  defaultNamespace: web", 2, "ignored under helm"),
        ("helm:\n  namespace: web", 2, "ignored under helm"),
        ("helm:\n  targetCustomizations: [{clusterName: east}]", 2, "ignored under helm"),
        (ENTRY + "helm:\n    NamespaceAnnotations: {a: b}", 4, "ignored under helm"),
        ("kustomize:\n  dir: base\n  namespaceLabels: {a: b}", 3, "ignored under kustomize"),
        ("dependsOn:\n- name: db\n  namespaceLabels: {a: b}", 3, "ignored under dependsOn"),
        ("spec:\n  namespaceLabels: {a: b}", 2, "ignored under spec"),
        ("overrideTargets:\n- clusterName: east\n  namespaceLabels: {a: b}", 3, "ignored here"),
        (ENTRY + "targetCustomizations: []", 3, "ignored here"),
        (ENTRY + "name: a\nclusterSelector: {}", 4, "ignored here"),
        (ENTRY + "name: a\n- namespaceLabels: {a: b}", 4, "matches no cluster"),
        ("overrideTargets:\n- name: east", 2, "matches no cluster"),
        ("namespaceLabels:\nteam: web", 2, "Indent it under namespaceLabels"),
        ("namespaceLabels:\n  a: b\nteam: web", 3, "Indent it under namespaceLabels"),
        ("namespaceAnnotations:\n  a: b\nexample.com/c: d", 3, "Indent it under namespaceAnnotations"),
        (ENTRY + "namespaceLabels:\n  team: web", 4, "Indent it under namespaceLabels"),
        (ENTRY + "namespaceLabels:\nexample.com/team: web", 4, "Indent it under namespaceLabels"),
        (f"{ENFORCE}: baseline", 1, "Indent it under namespaceLabels"),
        (f"labels:\n  {ENFORCE}: baseline", 2, "Move this to namespaceLabels"),
        (f"{ENTRY}labels:\n    {ENFORCE}: baseline", 4, "Move this to namespaceLabels"),
        (f"podSecurity:\n  {ENFORCE}: baseline", 2, "Move this to namespaceLabels"),
        (f"namespaceAnnotations:\n  {ENFORCE}: baseline", 2, "Move this to namespaceLabels"),
        ("namespaceLabels:\n  pod-security.kubernets.io/enforce: baseline", 2, f"Did you mean {ENFORCE}?"),
        ("namespace: web\n---\nnamespaceLabels: {a: b}", 3, "only the first document"),
        ("namespace: web\n---\nnsLabels: {a: b}", 3, "only the first document"),
        ("namespace: web\n---\nkind: Other\n---\ntargets: []", 5, "only the first document"),
        ("namespaceLabels: {a: b}\nnamespaceLabels: {c: d}", 2, "written twice"),
        ("NamespaceLabels: {a: b}\nNamespaceLabels: {c: d}", 2, "written twice"),
        ("namespace: a\nNamespace: b", 2, "written twice"),
        (ENTRY + "clusterName: west", 3, "written twice"),
        (ENTRY + "clusterSelector:\n    matchLabels: {a: b}\n    matchLabels: {c: d}", 5, "written twice"),
        ("namespaceLabels: &shared {a: b}\n" + ENTRY + "nsLabels: *shared", 4, "Did you mean"),
    ],
)
def test_misplaced_text_is_a_near_miss(text, line, words):
    warning = near_miss_in(text)
    assert warning.line == line
    assert words in str(warning)


@pytest.mark.parametrize(
    "text",
    [
        "namespaceLabels:\n  a: b\n  a: c",
        "namespaceLabels: {a: true}",
        "namespaceAnnotations:\n  a: ${ .ClusterLabels.my-key }",
        f"namespaceLabels: {{{ENFORCE}: baseline}}\nnamespaceAnnotations: {{{ENFORCE}: baseline}}",
        "namespace: web\n---\nkind: ConfigMap\nmetadata: {namespace: web}",
    ],
)
def test_a_warning_that_hides_nothing_is_no_near_miss(text):
    _, report = parsed(text)
    assert (len(report.warnings), report.errors, report.has_near_miss) == (1, (), False)


OPTIONS = "helm kustomize yaml diff ignore correctDrift createNamespace deleteNamespace deleteCRDResources "
OPTIONS += "forceSyncGeneration downstreamResources overwrites allowedTargetNamespaceSelector name"
TOP_LEVEL = "labels annotations rolloutStrategy resources dependsOn contentsId imageScans "
TOP_LEVEL += "helmOpOptions valuesHash"


@pytest.mark.parametrize(
    "text",
    [
        *(f"namespaceLabels:\n{field}: text" for field in f"{OPTIONS} {TOP_LEVEL}".split()),
        *(f"{ENTRY}namespaceLabels:\n  {field}: text" for field in OPTIONS.split()),
        f"helm: {{values: {{namespaceLabels: {{{ENFORCE}: baseline}}}}, templateValues: {{namespace: a}}}}",
        "helm: {valuesFrom: [{secretKeyRef: {name: a, namespace: b}}]}",
        "helm: {chart: a}\nhelm: {chart: b}",
        "namespace: web\nhelm: {namespace: web}",
        "diff: {comparePatches: [{kind: Service, namespace: web}]}",
        "rolloutStrategy: {partitions: [{clusterName: east, clusterSelector: {}}]}",
        "labels: {namespace: web, paused: never, targets: all, defaultNamespace: web}",
        f"allowedTargetNamespaceSelector: {{matchLabels: {{{ENFORCE}: baseline}}}}",
        f"common: &common {{namespaceLabels: {{{ENFORCE}: baseline}}}}\n{ENTRY}<<: *common",
        f"common: &common {{{ENFORCE}: baseline}}\nnamespaceLabels: {{<<: *common, a: b}}",
        "commonLabels: {a: b}\npodAnnotations: {a: b}\nnodeSelector: {a: b}\nkustomization: a",
        "targetCustomizations: [{name: unused, helm: {chart: a}}]",
    ],
)
def test_what_fleet_or_an_alias_reads_is_left_alone(text):
    _, report = parsed(text)
    assert (report.warnings, report.errors, report.has_near_miss) == ((), (), False)


def test_a_near_miss_counts_even_when_its_warning_is_cut_off():
    flood = "".join(f"  k{n}: true\n" for n in range(200))
    _, report = parsed(f"namespaceLabels:\n{flood}---\nnamespace: web")
    assert report.has_near_miss


def test_a_misspelt_destination_beside_keys_is_an_error():
    _, report = parsed("namespaceLabels: {a: b}\nnamspace: web")
    assert [(each.line, each.remedy) for each in report.errors] == [(2, "Did you mean namespace?")]


def test_what_is_valid_survives_the_errors_around_it():
    file, report = parsed(
        "NAMESPACELABELS:\n  a: [b]\n  c: d\npaused: 3\ntargets:\n- text\n- keepResources: []\n"
        "  clusterName: east\n  namespace: web\n  namespaceAnnotations: {e: {}, f: g}"
    )
    assert [(each.line, each.field) for each in report.errors] == [
        (2, "namespaceLabels.a"),
        (4, "paused"),
        (6, "targets[0]"),
        (7, "targets[1].keepResources"),
        (10, "targets[1].namespaceAnnotations.e"),
    ]
    assert file.options.labels == {"c": Value("d", ("namespaceLabels", "c"), 3)}
    entry = file.customizations[1]
    assert (entry.name, entry.criteria.cluster_name) == ("targets[1]", "east")
    assert entry.options.namespace == Value("web", ("targets", 1, "namespace"), 9)
    assert list(entry.options.annotations) == ["f"]
