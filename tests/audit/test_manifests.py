"""`audit -f`: what Helm and Kustomize really print, and files as people save them."""

import io
import json
import subprocess

import pytest
import yaml

import fleetns as library
from fleetns._audit import files
from fleetns.testing import find_program
from tests.support.scene import COMMAND, ENFORCE, ROOT, environment, fleetns
from tests.support.workloads import API_VERSIONS, HARDENED, template, workload

JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  template:
    spec:
      containers:
        - name: main
          image: none
          securityContext:
            privileged: true
"""


def audit(content, **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    stream.name = "given.yaml"
    return library.audit(files=[stream], **{"level": "baseline", **options})


def verdicts(result):
    return {f"{n.namespace}/{each}": each.strictest for n in result.namespaces for each in n.workloads}


def namespace(name, **labels):
    labels = {ENFORCE + suffix.removeprefix("level").replace("_", "-"): v for suffix, v in labels.items()}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def piped(producer, *args):
    printed = subprocess.run(producer, capture_output=True).stdout
    command = [COMMAND, "audit", "-f", "-", *args]
    return subprocess.run(command, input=printed, capture_output=True, env=environment())


def write(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_what_helm_prints_with_its_hooks_and_a_failed_helm_is_no_pass(tmp_path):
    user = "runAsUser: {{ .Values.user }}"
    hook = JOB.replace("metadata:\n", "metadata:\n  annotations: {helm.sh/hook: pre-upgrade}\n")
    chart = {
        "Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
        "values.yaml": "user: 1000650000\n",
        "templates/job.yaml": JOB.replace("privileged: true", user).replace("migrate", "{{ .Release.Name }}"),
        "templates/hook.yaml": hook,
        "templates/off.yaml": "# Nothing but a comment.\n{{ if false }}kind: Pod{{ end }}\n",
    }
    write(tmp_path, chart)
    helm = [find_program("helm"), "template", "app", tmp_path]
    assert b"1.00065e+09" in subprocess.check_output(helm)
    done = piped(helm, "--namespace", "shop", "--level", "baseline", "-o", "json")
    (found,) = json.loads(done.stdout)["namespaces"]
    strictest = {each["name"]: each["strictest"] for each in found["workloads"]}
    assert (done.returncode, found["namespace"]) == (1, "shop")
    assert strictest == {"app": "baseline", "migrate": "privileged"}
    failed = piped([*helm, "--no-such-flag"], "--level", "baseline")
    assert failed.returncode == 2 and b"check that it worked" in failed.stderr


def test_our_own_chart_passes_restricted():
    command = [
        find_program("helm"),
        "template",
        ROOT / "deploy/chart",
        "--set",
        "source.mode=fromAgent,image=none",
    ]
    result = audit(subprocess.check_output(command), level="restricted")
    assert set(verdicts(result).values()) == {"restricted"} and not result.errors


def test_what_kustomize_prints_is_judged_and_its_input_is_named_as_not_checked(tmp_path):
    patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/securityContext", "value": HARDENED}]
    kustomization = {
        "namespace": "shop",
        "resources": ["job.yaml", "namespace.yaml"],
        "patches": [{"target": {"kind": "Job"}, "patch": json.dumps(patch)}],
    }
    overlay = {"job.yaml": JOB, "namespace.yaml": yaml.safe_dump(namespace("shop", level="restricted"))}
    write(tmp_path / "app", {**overlay, "kustomization.yaml": yaml.safe_dump(kustomization)})
    result = audit(
        subprocess.check_output([find_program("kustomize"), "build", tmp_path / "app"]), level=None
    )
    assert [(n.required, n.strictest, n.passes) for n in result.namespaces] == [
        ("restricted", "restricted", True)
    ]

    assert "kustomize build" in fleetns("audit", "-f", tmp_path / "app", code=2).err
    write(tmp_path, {"plain/job.YML": JOB, "plain/values.yaml": "a: 1", ".git/x.yaml": "{", "notes.txt": "{"})
    (tmp_path / "plain/loop").symlink_to(tmp_path)
    result = library.audit(files=[tmp_path], level="baseline")
    assert verdicts(result) == {"default/Job/migrate": "privileged"} and not result.errors
    assert [(each.reason, each.file) for each in result.warnings] == [("NotChecked", str(tmp_path / "app"))]


@pytest.mark.parametrize(
    "content",
    [
        JOB,
        JOB.replace("\n", "\r\n"),
        JOB.encode("utf-8-sig"),
        JOB.encode("utf-16"),
        JOB.replace("true", "yes"),
        f"Pulled: example.com/app:1\nDigest: sha256:00\n---\n---\n# Source: app/job.yaml\n{JOB}---\n",
        JOB.replace("    spec:\n", "    metadata: {annotations: null}\n    spec:\n      volumes:\n"),
        JOB.replace("batch/v1", "batch/v1beta1"),
        JOB.replace("name: migrate", "generateName: migrate"),
        json.dumps(yaml.safe_load(JOB), indent="\t"),
        json.dumps(yaml.safe_load(JOB)).encode("utf-16"),
        json.dumps({"kind": "List", "items": [{**yaml.safe_load(JOB), "note": "🔥"}]}),
        yaml.safe_dump(yaml.safe_load(JOB), default_flow_style=True),
    ],
    ids=range(13),
)
def test_however_it_is_saved(content):
    result = audit(content)
    assert verdicts(result) == {"default/Job/migrate": "privileged"}
    assert not result.errors and not result.warnings


def test_a_violation_has_its_file_and_line_and_a_miscased_field_is_unset():
    first = audit(JOB).namespaces[0].workloads[0].violations[0]
    assert (first.check, first.file, first.line) == ("privileged", "given.yaml", 12)
    assert verdicts(audit(JOB.replace("securityContext", "SecurityContext"))) == {
        "default/Job/migrate": "baseline"
    }


@pytest.mark.parametrize(
    ("content", "line", "says"),
    [
        (JOB.replace("true", '"false"'), 12, "true or false, without quotes"),
        (JOB.replace("privileged: true", "runAsUser: root"), 12, "whole number"),
        (JOB.replace("- name", "  name"), 8, "must be a list"),
        (JOB.replace("containers:", "container:"), 7, "required"),
        (JOB.replace("  template:", "  templates:"), 6, "template is missing"),
        (JOB.replace("kind: Job", "kind: job"), 2, "Did you mean Job?"),
        (JOB.replace("kind: Job\n", ""), 1, "has no kind"),
        (JOB.replace("migrate", "{{ .Release.Name }}"), 4, "helm template"),
        (JOB.replace("name: migrate", "namespace: My_Team"), 4, "namespace"),
        (JOB + JOB, 14, "two kinds"),
        (JOB.replace("      containers", "\tcontainers"), 8, "tabs"),
        (yaml.safe_dump(namespace("a", level="restriced")), 5, "Did you mean restricted?"),
        (
            yaml.safe_dump({**namespace("a", level="baseline"), "kind": "namespace"}),
            2,
            "Did you mean Namespace?",
        ),
        (yaml.safe_dump({**namespace("a", level="baseline"), "kind": None}), 2, "has no kind"),
        (json.dumps({"kind": "list", "items": [yaml.safe_load(JOB)]}), None, "Did you mean List?"),
        ("NAME   READY\nweb    1/1\n", None, "no Kubernetes object"),
        ("[" * 5000 + "]" * 5000, 1, "nested"),
        ('{"kind": "Pod", "spec": ' + '{"a": ' * 900 + "1" + "}" * 901, None, "required"),
        ('{"kind": "X", "apiVersion": "a.b/v1", "spec": ' + '{"a": ' * 800 + "1" + "}" * 801, None, "nested"),
        (b"\xff\x00\x80", None, "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_judged_is_named_and_nothing_counts_as_clean(content, line, says):
    clean = io.BytesIO(yaml.safe_dump(workload("Pod", "clean", template())).encode())
    (bad := io.BytesIO(content.encode() if isinstance(content, str) else content)).name = "bad.yaml"
    result = library.audit(files=[bad, clean], level="baseline")
    error = result.errors[0]
    assert (error.file, error.line) == ("bad.yaml", line) and says in str(error)
    assert [(each.strictest, each.passes) for each in result.namespaces] == [(None, None)]


def test_a_missing_or_oversized_file_is_an_error_and_an_empty_list_is_not(tmp_path, monkeypatch):
    assert "no such file" in fleetns("audit", "-f", tmp_path / "gone.yaml", code=2).err
    assert not audit("apiVersion: v1\nkind: List\nitems: []\n").errors
    monkeypatch.setattr(files, "MAX_FILE_BYTES", len(JOB) - 1)
    assert [each.reason for each in audit(JOB).errors] == ["TooLarge"]


def test_a_custom_kind_with_containers_is_named_as_not_checked_and_is_no_pass():
    clean = yaml.safe_dump(workload("Pod", "clean", template()))
    result = audit(f"{JOB.replace('batch/v1', 'batch.volcano.sh/v1alpha1')}---\n{clean}")
    assert [(each.reason, each.line) for each in result.warnings] == [("NotChecked", 2)]
    assert [(n.strictest, n.complete, n.passes) for n in result.namespaces] == [("restricted", False, None)]


def test_a_pass_that_an_older_cluster_would_not_give_is_a_warning():
    content = yaml.safe_dump(
        workload("Pod", "root", template(hostUsers=False, securityContext={"runAsUser": 0}))
    )
    result = audit(content, level="restricted")
    assert result.namespaces[0].passes and "Pod/root" in result.warnings[0].message
    assert not audit(content, level="restricted", version="v1.35").warnings
    assert not audit(content, level="restricted", version="v1.34").namespaces[0].passes


def test_a_namespace_manifest_holds_its_workloads_wherever_it_stands_and_flags_override_it():
    documents = [workload(kind, "a", template("baseline"), "shop") for kind in API_VERSIONS]
    content = yaml.safe_dump_all([*documents, namespace("shop", level="restricted", level_version="v1.24")])

    def held(**options):
        (found,) = audit(content, **{"level": None, **options}).namespaces
        assert len(found.workloads) == len(API_VERSIONS)
        return found.enforce, found.required, found.version, found.passes

    assert held() == ("restricted", "restricted", "v1.24", False)
    assert held(level="baseline", version="latest", namespace="other") == (
        "restricted",
        "baseline",
        "v1.37",
        True,
    )
    assert [each.reason for each in audit(content, version="v1.99").warnings] == ["NewerVersion"]
    assert [each.reason for each in audit(JOB, level=None).warnings] == ["NoLevel"]


@pytest.mark.parametrize("form", ["text", "markdown", "csv"])
def test_a_manifests_text_stays_text(tmp_path, form):
    pod = workload("Pod", "=a|`b`\x1b[2J\n# c", template("privileged"))
    (tmp_path / "pod.json").write_text(json.dumps(pod))
    out = fleetns("audit", "-f", tmp_path, "-o", form, "--level", "baseline", code=1).out
    assert "\x1b" not in out and "\n# c" not in out and r"\x1b[2J\n# c" in out
    assert form != "markdown" or r"=a\|`b`" in out.splitlines()[4]


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["--level", "restriced"], "Did you mean restricted?"),
        (["--version", "1.30"], "such as v1.30"),
        (["--contexts", "*", "--level", "none"], "not a Pod Security level"),
        (["--path", "apps"], "goes with a SOURCE"),
        ([".", "--contexts", "*"], "neither SOURCE nor -f"),
        (["--timeout", "5"], "goes with --contexts"),
    ],
)
def test_flags_that_make_no_sense(args, says):
    assert says in fleetns("audit", *args, code=2).err
