"""The guide to rolling out Pod Security, typed as it stands, beside Fleet and the sidecar."""

import re
import subprocess

import yaml

from tests.support.cluster import eventually
from tests.support.fleet.neighbour import GIT, beside_fleet
from tests.support.repos import git_environment
from tests.support.scene import COMMAND, ENFORCE, ROOT, environment
from tests.support.workloads import container, template, workload

GUIDE = (ROOT / "docs/pod-security.md").read_text()
WORKLOADS = {
    "api": [("Deployment", "api", template()), ("Job", "migrate", template())],
    "batch": [("CronJob", "backup", template("privileged")), ("ReplicaSet", "queue", template())],
    "monitoring": [("DaemonSet", "node-exporter", template(hostPID=True))],
    "shop": [
        ("StatefulSet", "db", template(initContainers=[container("chown", "baseline")])),
        ("ReplicationController", "legacy", template()),
        ("Pod", "cache", template()),
    ],
}
LEVELS = {"api": "restricted", "batch": "baseline", "monitoring": None, "shop": "baseline"}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def pod_of(resource):
    spec = resource["spec"].get("jobTemplate", resource)["spec"]
    return {"metadata": {"generateName": "next-"}, "spec": spec.get("template", resource)["spec"]}


def test_the_guide_ends_at_the_strictest_levels_with_every_workload_still_admitted(scene, cluster, fleet):
    repo, checkout = scene.repo, scene.directory / "checkout"
    for ns, workloads in WORKLOADS.items():
        repo.write(f"{ns}/fleet.yaml", f"# The {ns} team's.\ndefaultNamespace: {ns}\n")
        for kind, name, pod in workloads:
            repo.write(f"{ns}/{name}.yaml", yaml.safe_dump(workload(kind, name, pod)))
    fleet.deploy(repo)
    repo.git("config", "receive.denyCurrentBranch", "updateInstead")
    repo.git("clone", repo.path, checkout)
    audit, mend, warn, enforce, check = blocks("sh")

    def typed(script):
        home = f'fleetns() {{ "{COMMAND}" "$@" --agent-namespace {cluster.agent_namespace}; }}\n'
        kubeconfig = {"KUBECONFIG": str(cluster.plane.kubeconfig)} if script is not check else {}
        env = environment(
            **{k: v for k, v in git_environment().items() if k.startswith("GIT_")}, **kubeconfig
        )
        return subprocess.run(
            ["bash", "-ec", home + script.replace("my-repo", repo.name)],
            cwd=checkout,
            env=env,
            capture_output=True,
            text=True,
        )

    def pushed(script):
        assert (done := typed(script)).returncode == 0, done.stderr
        tell_fleetns()
        fleet.deploy(repo, repo.git("rev-parse", "HEAD"))

    def levels(mode):
        return {ns: cluster.labels(ns).get(ENFORCE.replace("enforce", mode)) for ns in WORKLOADS}

    def create(ns, pod):
        return cluster.plane.request("POST", f"/api/v1/namespaces/{ns}/pods", pod, params={"dryRun": "All"})

    with beside_fleet(scene, GIT) as tell_fleetns:
        printed = [line.split() for line in typed(audit).stdout.splitlines()]
        assert [line for line in blocks("console")[0].splitlines() if line.split() not in printed] == []

        backup, (old, new) = (
            checkout / "batch/backup.yaml",
            (line[1:] for line in blocks("diff")[0].splitlines()),
        )
        backup.write_text(backup.read_text().replace(old, new))
        pushed(mend)

        pushed(warn)
        eventually(lambda: levels("warn") == levels("audit") == LEVELS)
        privileged = workload("Pod", "intruder", template("privileged"))
        assert eventually(lambda: create("batch", privileged).warnings) and not any(
            levels("enforce").values()
        )

        pushed(enforce)
        eventually(lambda: levels("enforce") == LEVELS)
    for ns, level in LEVELS.items():
        eventually(lambda ns=ns, level=level: create(ns, privileged).status == (403 if level else 201))
        for _, name, _ in WORKLOADS[ns]:
            answer = create(ns, pod_of(yaml.safe_load((checkout / ns / f"{name}.yaml").read_text())))
            assert (answer.status, answer.warnings) == (201, ()), answer.body
    assert typed("fleetns suggest . --name my-repo --enforce").returncode == typed(check).returncode == 0
    backup.write_text(backup.read_text().replace(new, old))
    assert typed(check).returncode == 2
