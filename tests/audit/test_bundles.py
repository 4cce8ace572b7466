"""`audit SOURCE`: a repo's own manifests, against the levels that it declares."""

import tarfile

import pytest
import yaml

import fleetns as library
from tests.support.fleet import REAL_DATA
from tests.support.scene import ENFORCE, BundleRepo, fleetns, settings
from tests.support.workloads import template, workload

ARCHIVE = REAL_DATA / "k8s-cookbook.tar.gz"


@pytest.fixture
def repo(tmp_path):
    return BundleRepo(tmp_path / "repo", "repo")


def deployment(name, level, namespace=None):
    return yaml.safe_dump(workload("Deployment", name, template(level), namespace))


def states(source, **options):
    result = library.audit(source, **options)
    return {each.namespace: (each.required, each.strictest, each.passes) for each in result.namespaces}


def test_a_commit_that_would_be_refused_fails_with_no_cluster(repo):
    repo.bundle("web", "shop", {ENFORCE: "baseline"})
    repo.write("web/app.yaml", deployment("web", "baseline"))
    good = repo.commit()
    fleetns("audit", repo.path, code=0)
    repo.write("web/jobs/debug.yaml", deployment("debug", "privileged"))
    repo.commit()
    line = deployment("debug", "privileged").partition("privileged:")[0].count("\n") + 1
    for source in (repo.path, repo.url):
        assert (
            f"web/jobs/debug.yaml:{line}: container main: securityContext.privileged"
            in fleetns("audit", source, code=1).out
        )
    fleetns("audit", repo.url, "--revision", good, code=0)


def test_manifests_land_where_fleet_puts_them(repo):
    repo.bundle("levels/a", "a", {ENFORCE: "restricted"})
    repo.bundle("default", "b")
    repo.write("default/own.yaml", deployment("own", "restricted"))
    repo.write("default/elsewhere.yaml", deployment("elsewhere", "baseline", "a"))
    repo.write("confined/fleet.yaml", "namespace: c\n")
    repo.write("confined/app.yaml", deployment("moved", "privileged", "a"))
    assert states(repo.path) == {
        "a": ("restricted", "baseline", False),
        "b": ("privileged", "restricted", True),
        "c": ("privileged", "privileged", True),
    }
    assert list(states(repo.path, namespace="b")) == ["b"]


def test_only_what_fleet_deploys_to_this_cluster_counts(repo):
    prod = {
        "name": "prod",
        "clusterSelector": {"matchLabels": {"env": "prod"}},
        "yaml": {"overlays": ["prod"]},
    }
    repo.bundle("web", "shop", targetCustomizations=[{**prod, "namespaceLabels": {ENFORCE: "restricted"}}])
    repo.write("web/app.yaml", deployment("web", "baseline"))
    repo.write("web/overlays/prod/app.yaml", deployment("web", "restricted"))
    repo.write("web/.fleetignore", "debug.yaml\n")
    for ignored in ("debug.yaml", "overlays/test/app.yaml", "vendored/Chart.yaml", "vendored/app.yaml"):
        repo.write(f"web/{ignored}", deployment("ignored", "privileged"))
    assert states(repo.path) == {"shop": ("privileged", "baseline", True)}
    assert states(repo.path, cluster_labels={"env": "prod"}) == {"shop": ("restricted", "restricted", True)}
    (repo.path / "web/linked.yaml").symlink_to("debug.yaml")
    assert states(repo.path)["shop"][1] == "privileged"


def test_a_pin_goes_before_a_bundle_and_that_before_a_namespace_manifest(repo, tmp_path):
    metadata = {"name": "shop", "labels": {ENFORCE: "restricted"}}
    repo.write(
        "web/namespace.yaml", yaml.safe_dump({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    )
    repo.bundle("web", "shop")
    assert states(repo.path)["shop"][0] == "restricted"
    repo.bundle("web", "shop", {ENFORCE: "privileged"})
    repo.bundle("other", "shop", {ENFORCE: "baseline"})
    assert states(repo.path)["shop"][0] == "baseline"
    pins = [{"namespaces": ["sh*"], "labels": {ENFORCE: "privileged"}}]
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings(pins=pins)))
    assert states(repo.path, config=[tmp_path / "settings.yaml"])["shop"][0] == "privileged"


@pytest.mark.parametrize(
    ("options", "files", "named"),
    [
        ({"helm": {"chart": "oci://example.com/app"}}, {}, "fleet.yaml"),
        ({"kustomize": {"dir": "prod"}}, {}, "fleet.yaml"),
        ({}, {"Chart.yaml": "name: app"}, "Chart.yaml"),
        ({}, {"kustomization.yaml": "resources: []"}, "kustomization.yaml"),
        ({}, {"templates/app.yaml": "kind: {{ .Values.kind }}"}, "templates/app.yaml"),
        ({"yaml": {"overlays": ["a"]}}, {"app.yaml": "{}", "overlays/a/app_patch.yaml": "{}"}, "app.yaml"),
    ],
)
def test_what_fleet_renders_is_listed_as_not_checked_until_it_is_given(repo, tmp_path, options, files, named):
    repo.bundle("web", "shop", {ENFORCE: "baseline"}, **options)
    for name, text in files.items():
        repo.write(f"web/{name}", text)
    (warning,) = (each for each in library.audit(repo.path).warnings if each.reason == "NotChecked")
    assert (warning.file, warning.namespace, warning.bundle) == (f"web/{named}", "shop", "repo-web")
    assert states(repo.path) == {"shop": ("baseline", None, None)}
    (rendered := tmp_path / "rendered.yaml").write_text(deployment("web", "baseline"))
    assert states(repo.path, files=[rendered], namespace="shop") == {"shop": ("baseline", "baseline", True)}


def test_a_file_that_cannot_be_read_casts_doubt_on_its_own_namespace_alone(repo, tmp_path):
    for name in ("broken", "linked", "misspelt", "sound"):
        repo.bundle(name, name, {ENFORCE: "restriced" if name == "misspelt" else "baseline"})
    repo.bundle("neighbour", "misspelt", {"a": "b"})
    repo.write("broken/app.yaml", "kind: Deployment\n  containers: [")
    (tmp_path / "outside.yaml").write_text(deployment("outside", "privileged"))
    (repo.path / "linked/app.yaml").symlink_to(tmp_path / "outside.yaml")
    run = fleetns("audit", repo.path, "-o", "json", code=2)
    assert [each["file"] for each in run.json["errors"]] == [
        "misspelt/fleet.yaml",
        "broken/app.yaml",
        "linked/app.yaml",
    ]
    strictest = {each["namespace"]: each["strictest"] for each in run.json["namespaces"]}
    assert strictest == {"broken": None, "linked": None, "misspelt": None, "sound": "restricted"}


@pytest.mark.skipif(not ARCHIVE.is_file(), reason="there is no copy of k8s-cookbook beside the checkout")
def test_each_chart_of_the_cookbook_is_named(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    root = tmp_path / "k8s-cookbook"
    result = library.audit(
        root,
        config=[root / "fleet/lib/fleet-conf/overlays/cp/gitrepo-yagan.yaml"],
        cluster_labels={"management.cattle.io/cluster-display-name": "yagan"},
    )
    options = {
        file: yaml.safe_load(file.read_text()) for file in root.glob("fleet/s/cp/c/yagan/*/fleet.yaml")
    }
    charts = {file.resolve() for file, each in options.items() if each.get("helm", {}).get("chart")}
    assert charts and charts <= {root / each.file for each in result.warnings if each.reason == "NotChecked"}
    assert not result.errors


@pytest.mark.parametrize(
    "options",
    [
        {"overrideTargets": [{"clusterName": "prod"}]},
        {"targetCustomizations": [{"clusterName": "prod", "yaml": {"overlays": ["prod"]}}]},
        {"targetCustomizations": [{"clusterName": "prod", "namespaceLabels": {ENFORCE: "restricted"}}]},
        {"targetCustomizations": [{"clusterName": "prod", "defaultNamespace": "other"}]},
    ],
)
def test_what_only_other_clusters_get_is_named_unless_a_cluster_is_given(repo, options):
    repo.bundle(
        "clean", "clean", targetCustomizations=[{"clusterName": "prod", "namespaceLabels": {"a": "b"}}]
    )
    repo.bundle("web", "shop", {ENFORCE: "baseline"}, **options)

    def named(**cluster):
        return [
            each.file for each in library.audit(repo.path, **cluster).warnings if each.reason == "NotChecked"
        ]

    assert named() == ["web/fleet.yaml"]
    assert named(cluster_name="prod") == []


def test_a_slip_that_leaves_nothing_to_judge_is_no_pass(repo, tmp_path):
    repo.bundle("web", "shop", {ENFORCE: "baseline"})
    repo.write("web/app.yaml", deployment("web", "baseline"))
    (bad := tmp_path / "bad.yaml").write_text(deployment("bad", "privileged"))
    assert "no bundle" in fleetns("audit", repo.path, "--path", "wbe", code=2).err
    assert "no bundle deploys to" in fleetns("audit", repo.path, "-f", bad, "-n", "shpo", code=2).err
    assert "nothing declares a level for default" in fleetns("audit", repo.path, "-f", bad, code=0).err
    assert "-f" in fleetns("audit", bad, code=2).err


def test_a_chart_that_helm_rendered_for_default_is_no_pass_though_a_bundle_goes_there(repo, tmp_path):
    repo.bundle("web", "shop", {ENFORCE: "baseline"})
    repo.write("loose/fleet.yaml", "")
    (chart := tmp_path / "chart.yaml").write_text(deployment("bad", "privileged", "default"))
    assert (
        "nothing declares a level for default" in fleetns("audit", repo.path, "-f", chart, "-n", "shop").err
    )
    assert fleetns("audit", repo.path, "-f", chart, "-n", "default", code=0).err == ""
