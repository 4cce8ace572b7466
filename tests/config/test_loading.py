import json

import pytest

from fleetns._model.pins import Pin
from fleetns._model.problems import FleetnsError
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity
from fleetns._sources.configuration import MAX_FILE_BYTES, load_admission_file, load_configuration
from tests.support.fuzz_readers import ADMISSION, OBJECTS
from tests.support.trees import fleet_object

FLEET = "apiVersion: fleet.cattle.io/v1alpha1\n"
REPO = FLEET + "kind: GitRepo\nmetadata: {name: apps}\nspec:\n  repo: https://git.test/apps\n"
POLICY = FLEET + "kind: Policy\nmetadata: {name: p}\n"
SETTINGS = "apiVersion: fleetns.io/v1alpha1\nkind: Settings\nspec:\n"
WITH_ADMISSION = SETTINGS + "  podSecurity: {admissionConfiguration: ../api/admission.yaml}\n"
PLUGINS = "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins:\n"
POD_SECURITY = """\
apiVersion: pod-security.admission.config.k8s.io/{}
kind: PodSecurityConfiguration
defaults: {{enforce: baseline, enforce-version: latest, warn: ""}}
exemptions: {{namespaces: [kube-system]}}
"""


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def problems(*paths):
    with pytest.raises(FleetnsError) as raised:
        load_configuration(paths)
    return raised.value.problems


def test_a_directory_of_documents_lists_and_json(write, tmp_path):
    read = [write("a.yaml", OBJECTS), write("deep/b.json", json.dumps(fleet_object("ClusterGroup", "g")))]
    read.append(write("unrelated.yml", "apiVersion: apps/v1\nkind: Deployment\n---\n---\nplain: values\n"))
    write("notes.txt", "{")
    write(".hidden/c.yaml", "{")
    loaded = load_configuration([tmp_path, tmp_path / "a.yaml"])
    kinds = (loaded.repos, loaded.policies, loaded.clusters, loaded.groups, loaded.secrets)
    assert [each.metadata.name for (each,) in kinds] == ["apps", "tenants", "east", "g", "git"]
    assert loaded.secrets[0].values == {"username": b"git", "password": b"1234"}
    assert (loaded.files, loaded.warnings, loaded.has_settings) == (tuple(read), (), False)


def test_a_mounted_config_map_and_a_directory_loop_are_read_once(write, tmp_path):
    write("..2026_01_01/settings.yaml", SETTINGS)
    (tmp_path / "..data").symlink_to("..2026_01_01")
    (tmp_path / "settings.yaml").symlink_to("..data/settings.yaml")
    (tmp_path / "loop").symlink_to(".")
    assert load_configuration([tmp_path]).files == (tmp_path / "settings.yaml",)


@pytest.mark.parametrize(
    "saved",
    [
        REPO.replace("\n", "\r\n").encode(),
        REPO.encode("utf-8-sig"),
        REPO.encode("utf-16"),
        REPO.replace("apiVersion", "ApiVersion").replace("kind", "Kind").replace("repo:", "Repo:").encode(),
    ],
)
def test_the_way_a_file_is_saved_makes_no_difference(write, saved):
    clean = load_configuration([write("clean.yaml", REPO)])
    assert load_configuration([write("saved.yaml", saved)]).repos == clean.repos != ()


@pytest.mark.parametrize(
    ("text", "line", "field", "words"),
    [
        (POLICY.replace("Policy", "Polcy"), 2, "kind", "Did you mean kind: Policy"),
        (POLICY.replace("Policy", "Rules"), 2, "kind", "not a kind that fleetns knows"),
        (POLICY.replace("v1alpha1", "v1"), 1, "apiVersion", "fleet.cattle.io/v1alpha1?"),
        (POLICY.replace("cattle", "catle"), 1, "apiVersion", "fleet.cattle.io/v1alpha1?"),
        (POLICY.removeprefix(FLEET), 1, "apiVersion", "fleet.cattle.io/v1alpha1?"),
        (FLEET + "metadata: {name: p}", 1, "kind", "has no kind"),
        (SETTINGS.replace("Settings", "Setting"), 2, "kind", "Did you mean kind: Settings"),
        (POLICY + "requireServiceAcount: true", 4, "requireServiceAcount", "mean requireServiceAccount?"),
        (POLICY + "spec: {requireServiceAccount: true}", 4, "spec", "top level"),
        (POLICY + "allowedRepoPatterns: [a]", 4, "allowedRepoPatterns", "under gitRepo"),
        (POLICY + "gitRepo:\n  allowedRepoPattern: [a]", 5, "gitRepo.allowedRepoPattern", "Did you mean"),
        (POLICY + "allowedServiceAccounts: one", 4, "allowedServiceAccounts", "must be a list"),
        (POLICY + REPO, 5, "kind", "---"),
        (REPO + "  branch: 1.30", 6, "spec.branch", 'Quote it: "1.30"'),
        (REPO + "  serviceAccount: a/b", 6, "spec.serviceAccount", "not a valid service account name"),
        (REPO + "  caBundle: -----BEGIN", 6, "spec.caBundle", "not base64"),
        (REPO.replace("repo:", "url:"), 4, "spec.repo", "required"),
        (f"{REPO}---\n{REPO}  branch: other", 8, "kind", "also given at"),
        (f"{SETTINGS}---\n{SETTINGS}", 6, "kind", "also given at"),
        (SETTINGS + "  createNamespace: true", 4, "spec.createNamespace", "Did you mean createNamespaces?"),
        (SETTINGS + "  pins: []\n  pins: []", 5, "spec.pins", "written twice"),
        (SETTINGS + "  podSecurity: {floor: Baseline}", 4, "spec.podSecurity.floor", "mean baseline?"),
        (SETTINGS + "  podSecurity: {floorVersion: '1.30'}", 4, "spec.podSecurity.floorVersion", "v1.30"),
        (
            SETTINGS + "  pins:\n  - {namespaces: ['[a]'], labels: {}}",
            5,
            "spec.pins[0].namespaces[0]",
            "glob",
        ),
        (SETTINGS + "  pins:\n  - {namespaces: [a], labels: {k: a b}}", 5, "spec.pins[0].labels.k", "value"),
        (
            SETTINGS
            + "  pins:\n  - {namespaces: [a], labels: {k: v}}\n  - {namespaces: [a], labels: {k: w}}",
            6,
            "spec.pins[1].labels.k",
            "earlier pin",
        ),
    ],
)
def test_errors_give_file_line_and_field(write, text, line, field, words):
    path = write("c.yaml", text)
    (problem,) = problems(path)
    assert (problem.file, problem.line, problem.field) == (str(path), line, field)
    assert words in str(problem)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (REPO + "  serviceAcount: deployer", "Did you mean serviceAccount?"),
        (REPO + "---\napiVersion: kyverno.io/v1\nkind: Policy", "this Policy is skipped"),
        (POLICY + "helmOp: {}\nsomethingNew: 1", "somethingNew: unknown field"),
        ("defaultNamespace: web", "holds no GitRepo"),
    ],
)
def test_warnings(write, text, words):
    (warning,) = load_configuration([write("c.yaml", text)]).warnings
    assert words in str(warning)


def test_an_empty_file_in_a_directory_is_an_error(write, tmp_path):
    path = write("settings.yaml", "")
    with pytest.raises(FleetnsError, match=f"{path}: the file is empty"):
        load_configuration([tmp_path])


def test_all_problems_come_at_once(write, tmp_path):
    paths = [write("a.yaml", "{"), tmp_path / "missing", write("big.yaml", b"#" * (MAX_FILE_BYTES + 1))]
    paths.append(write("b.yaml", SETTINGS + "  pin: []\n  createNamespaces: 'true'"))
    assert [problem.file for problem in problems(*paths)] == [*map(str, paths), str(paths[-1])]


@pytest.mark.parametrize(
    "field", ["data: {k: 31337!}", "stringData: {k: 31337.0}", "stringData: {k: *31337}", "data: ['31337']"]
)
def test_an_error_never_shows_a_secret(write, field):
    (problem,) = problems(write("s.yaml", f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{field}"))
    assert problem.line == 4
    assert "31337" not in problem.message + problem.remedy


def test_settings(write):
    text = """\
  createNamespaces: yes
  podSecurity: {floor: baseline, floorVersion: v1.30, exemptNamespaces: ["cattle-*"], holdOnViolations: true}
  pins: [{namespaces: [default], labels: {managed: true}}]
"""
    loaded = load_configuration([write("s.yaml", SETTINGS + text)])
    assert (loaded.has_settings, loaded.create_namespaces) == (True, True)
    assert loaded.pins == (Pin(("default",), {"managed": "true"}),)
    assert loaded.pod_security == PodSecurity(
        floor="baseline", floor_version="v1.30", floor_exemptions=("cattle-*",), hold_on_violations=True
    )


@pytest.mark.parametrize(
    "files",
    [
        {"admission.yaml": ADMISSION},
        *({"admission.yaml": POD_SECURITY.format(version)} for version in ("v1", "v1beta1", "v1alpha1")),
        {
            "admission.yaml": PLUGINS + "- {name: PodSecurity, path: psa/c.yaml}\n- {name: PodSecurity}",
            "psa/c.yaml": POD_SECURITY.format("v1"),
        },
    ],
)
def test_settings_lead_to_the_clusters_defaults(write, files):
    written = [write(f"api/{name}", content) for name, content in files.items()]
    loaded = load_configuration([write("fleetns/s.yaml", WITH_ADMISSION)])
    defaults = {ENFORCE: "baseline", ENFORCE_VERSION: "latest"}
    assert loaded.pod_security.admission == ClusterAdmission(defaults, frozenset({"kube-system"}))
    assert [path.resolve() for path in loaded.files[1:]] == written


def test_ranchers_template_serves_as_the_admission_file(write):
    template = """\
apiVersion: management.cattle.io/v3
kind: PodSecurityAdmissionConfigurationTemplate
metadata: {name: rancher-restricted, resourceVersion: "7"}
description: The most restrictive
configuration:
  defaults: {enforce: restricted, enforce-version: latest, warn: ""}
  exemptions: {namespaces: [cattle-system], runtimeClasses: null}
"""
    settings = write("fleetns/s.yaml", WITH_ADMISSION)
    write("api/admission.yaml", template)
    expected = ClusterAdmission(
        {ENFORCE: "restricted", ENFORCE_VERSION: "latest"}, frozenset({"cattle-system"})
    )
    assert load_configuration([settings]).pod_security.admission == expected
    write("api/admission.yaml", template.replace("enforce:", "enforc:"))
    assert [(each.line, each.field) for each in problems(settings)] == [(6, "configuration.defaults.enforc")]


def test_a_selector_that_fleet_refuses_is_a_warning(write):
    group = fleet_object("ClusterGroup", "g", spec={"selector": {"matchLabels": {"env": "pre prod"}}})
    (warning,) = load_configuration([write("g.json", json.dumps(group))]).warnings
    assert (warning.field, warning.reason) == ("spec.selector", "FleetDiffers")
    assert "'pre prod'" in warning.message


def test_an_admission_file_without_pod_security_means_the_built_in_defaults(write):
    write("api/admission.yaml", PLUGINS + "- name: PodSecurty")
    loaded = load_configuration([write("fleetns/s.yaml", WITH_ADMISSION)])
    assert loaded.pod_security.admission == ClusterAdmission()
    assert "PodSecurty" in str(loaded.warnings[0])


@pytest.mark.parametrize(
    ("old", "new", "line", "field"),
    [
        (b"enforce: baseline", b"enforce: strict", 9, "defaults.enforce"),
        (b"enforce-version", b"enforceVersion", 9, "defaults.enforceVersion"),
        (b"[kube-system]", b"[a, a]", 11, "exemptions.namespaces"),
        (b"[kube-system]", b"['kube-*']", 11, "exemptions.namespaces[0]"),
        (b"admission.config.k8s.io/v1", b"admission.config.k8s.io/v2", 7, "apiVersion"),
    ],
)
def test_a_bad_admission_file(write, old, new, line, field):
    write("api/admission.yaml", ADMISSION.replace(old, new))
    (problem,) = problems(write("fleetns/s.yaml", WITH_ADMISSION))
    assert (problem.line, problem.field) == (line, f"plugins[1].configuration.{field}")


def test_every_plugin_entry_is_listed_with_its_own_problems(write):
    rate, security = load_admission_file(write("a.yaml", ADMISSION + b"    path: ignored.yaml\n"))
    assert (rate.name, rate.position, rate.line) == ("EventRateLimit", 0, 4)
    assert "no such file" in str(rate.problems[0])
    assert (security.position, security.line, security.problems) == (1, 5, ())
    assert security.api_version == "pod-security.admission.config.k8s.io/v1"
