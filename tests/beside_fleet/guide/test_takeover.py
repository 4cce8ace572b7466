"""The real Fleet takes over what Helm installed from the chart of version 0.1.0."""

import pytest
import yaml

from tests.support.chart import RELEASED_CHART
from tests.support.cluster import eventually
from tests.support.fleet.history import watched
from tests.support.fleet.installation import DEPLOYMENTS, PATIENCE
from tests.support.fleet.programs import SYSTEM_NAMESPACE
from tests.support.install_guide import STEPS
from tests.support.pods import pod_of
from tests.support.scene import ENFORCE

pytestmark = pytest.mark.timeout(1200)

VALUES = {
    "image": "registry.example.com/fleetns:old",
    "source": {"mode": "fromAgent"},
    "rbac": {"impersonate": ["fleet-default", "team-a"]},
    "settings": {"podSecurity": {"floor": "restricted"}},
}


@pytest.mark.parametrize("dry_run", [False, True], ids=["live", "dry_run"])
def test_it_stays_as_it_was_at_every_moment(installation, operator, cluster, apps, tmp_path, dry_run):
    apps.bundle("web", "web", {ENFORCE: "restricted"})
    installation.fleet.deploy(apps)
    (tmp_path / "old-values.yaml").write_text(yaml.safe_dump(VALUES))
    operator.run(
        f"helm install fleetns '{RELEASED_CHART}' --namespace $AGENT_NAMESPACE"
        f" --values ../old-values.yaml --set dryRun={str(dry_run).lower()}"
    )
    eventually(lambda: [pod.ready for pod in installation.node.pods] == [True], PATIENCE)
    # With no label at all, Fleet would leave the bundle's templates alone.
    operator.run("kubectl --namespace $WORKSPACE label clusters.fleet.cattle.io $CLUSTER env=prod")

    with watched(cluster, DEPLOYMENTS) as events:
        operator.run(STEPS.copy + STEPS.take_over + STEPS.give_to_fleet)
        installation.poll()
        installation.wait_for(dry_run=dry_run)
    versions = [event.object for event in events if event.name == "fleetns"]
    containers = [pod_of(each)["spec"]["containers"][0] for each in versions]
    assert {"--dry-run" in each["args"] for each in containers} == {dry_run}
    assert len({each["metadata"]["uid"] for each in versions}) == 1
    assert (containers[0]["image"], containers[-1]["image"]) == (VALUES["image"], operator.variables["IMAGE"])
    assert {"--from-agent", "--shield-listen=:8443"} <= set(containers[-1]["args"])

    role = cluster.get(f"/apis/rbac.authorization.k8s.io/v1/namespaces/{SYSTEM_NAMESPACE}/roles/fleetns")
    assert role["rules"][0]["resourceNames"] == VALUES["rbac"]["impersonate"]
    config = cluster.get(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/fleetns-config")["data"]
    assert yaml.safe_load(config["settings.yaml"])["spec"]["podSecurity"]["floor"] == "restricted"
    for file in (operator.deploy / "crds").iterdir():
        new = yaml.safe_load(file.read_text())
        stored = cluster.get(f"/apis/{new['apiVersion']}/customresourcedefinitions/{new['metadata']['name']}")
        assert stored["spec"]["versions"] == new["spec"]["versions"]

    if dry_run:
        operator.run(STEPS.label_one)
        installation.wait_for(dry_run=False)
    cluster.edit("web", {ENFORCE: "privileged"})
    eventually(lambda: cluster.labels("web")[ENFORCE] == "restricted", PATIENCE)
