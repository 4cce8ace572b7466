"""The bundles' manifests, against the levels that a pull request declares."""

import pytest
import yaml

import fleetns
from tests.preview.helpers import selector
from tests.support.scene import ENFORCE
from tests.support.scene import fleetns as command


def deployment(name="api", namespace=None, **pod):
    spec = {"containers": [{"name": "app", "image": "app"}], **pod}
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    fields = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}
    return yaml.safe_dump({**fields, "spec": {"template": {"spec": spec}}}, sort_keys=False)


@pytest.fixture(autouse=True)
def _estate(repo):
    repo.bundle("web", "web", {ENFORCE: "baseline"})
    repo.write("web/api.yaml", deployment())
    repo.commit()


def preview():
    return fleetns.compare(base="HEAD")


def places(problems):
    return [each.place for each in problems]


def test_a_new_manifest_that_would_be_refused_fails_whatever_fail_on_says(repo):
    repo.write("web/agent.yaml", deployment("agent", hostNetwork=True))
    run = command("diff", "--base", "HEAD", "--fail-on", "never", "-o", "github", cwd=repo.path, code=2)
    annotation = run.out.splitlines()[0]
    assert annotation.startswith("::error file=web/agent.yaml,line=11,title=fleetns WorkloadRefused::")
    assert "baseline refuses the pods of Deployment/agent%0Aspec.hostNetwork" in annotation


def test_so_does_a_level_that_would_refuse_an_old_manifest(repo):
    repo.bundle("web", "web", {ENFORCE: "restricted"})
    found = preview()
    (error,) = found.errors
    assert (error.file, error.namespace, len(found.changes)) == ("web/api.yaml", "web", 1)
    assert "runAsNonRoot" in error.remedy and "allowPrivilegeEscalation" in error.remedy


def test_the_level_may_be_a_customizations_or_another_bundles_or_a_namespace_manifests(repo):
    strict = {"namespaceLabels": {ENFORCE: "restricted"}, **selector(env="prod")}
    repo.bundle("web", "web", {ENFORCE: "baseline"}, targetCustomizations=[strict])
    repo.bundle("tools", "tools")
    repo.write("tools/shell.yaml", deployment("shell", "web"))
    assert {each.file for each in preview().errors} == {"web/api.yaml", "tools/shell.yaml"}
    repo.remove("tools")
    repo.bundle("web", "web")
    metadata = {"name": "web", "labels": {ENFORCE: "restricted"}}
    repo.write("web/ns.yaml", yaml.safe_dump({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
    assert [each.file for each in preview().errors] == ["web/api.yaml"]


def test_one_that_was_refused_before_is_listed_and_fails_only_if_it_gets_worse(repo):
    repo.write("web/api.yaml", deployment(hostNetwork=True))
    repo.commit()
    repo.write("web/api.yaml", f"# Moved down\n{deployment(hostNetwork=True)}")
    run = command("diff", "--base", "HEAD", "--fail-on", "warning", cwd=repo.path, code=0)
    assert "Refused before this change too\n  - web: web/api.yaml:12" in run.out
    repo.write("web/api.yaml", deployment(hostNetwork=True, hostPID=True))
    found = preview()
    assert (len(found.errors), found.already_refused) == (1, ())


def test_a_namespace_with_no_level_refuses_nothing(repo):
    repo.bundle("tools", "tools")
    repo.write("tools/shell.yaml", deployment(hostPID=True))
    repo.write("tools/broken.yaml", "kind: Deployment\n{")
    found = preview()
    assert (found.errors, found.unchecked) == ((), ())


def test_a_manifest_that_can_no_longer_be_judged_is_an_error(repo):
    repo.write("web/api.yaml", deployment(hostNetwork="perhaps"))
    assert places(preview().errors) == ["web/api.yaml:11"]


def test_a_chart_is_said_to_be_unchecked_only_when_it_or_its_level_changes(repo):
    repo.bundle("chart", "web")
    repo.write("chart/Chart.yaml", "name: chart\n")
    repo.write("chart/templates/a.yaml", "{{ .Values.a }}\n")
    assert places(preview().unchecked) == ["chart/Chart.yaml"]
    repo.commit()
    repo.bundle("web", "web", {ENFORCE: "baseline", "a": "1"})
    assert preview().unchecked == ()
    repo.write("chart/templates/a.yaml", "{{ .Values.b }}\n")
    assert places(preview().unchecked) == ["chart/Chart.yaml"]
    repo.commit()
    repo.bundle("web", "web", {ENFORCE: "restricted"})
    assert places(preview().unchecked) == ["chart/Chart.yaml"]


def test_a_level_that_is_a_look_up_refuses_nothing_on_a_guess(repo):
    repo.bundle("web", "web", {ENFORCE: "${ .ClusterLabels.level }"})
    found = preview()
    assert (found.errors, [each.namespace for each in found.unchecked]) == ((), ["web"])
