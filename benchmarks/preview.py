"""The preview of all of a repo's GitRepos, against that of one: python -m benchmarks.preview."""

import argparse
import os
import sys
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.table import Timing, markdown
from tests.support.fleet import REAL_DATA
from tests.support.repos import Repo
from tests.support.scene import ENFORCE, fleet_object, fleet_yaml, installed_fleetns

COOKBOOK = REAL_DATA / "k8s-cookbook.tar.gz"
CLUSTERS, BUNDLES = 20, 50


def cookbook(directory):
    """The repo with an edit, the configuration of all its clusters, and that of the largest."""
    with tarfile.open(COOKBOOK) as archive:
        archive.extractall(directory, filter="data")
    repo = Repo(directory / "k8s-cookbook")
    repo.commit()
    file = repo.path / "fleet/lib/metallb/fleet.yaml"
    file.write_text(file.read_text().replace('discover: "true"', 'discover: "false"'))
    return repo, "fleet/lib/fleet-conf/overlays", "fleet/lib/fleet-conf/overlays/dev/gitrepo-ruka.yaml"


def generated(directory):
    """Harder: every cluster has every bundle, and each has a level and a workload to judge."""
    repo = Repo(directory / "generated")
    pod = {"spec": {"containers": [{"name": "app", "image": "app"}]}}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": pod}}
    for name in (f"app-{number}" for number in range(BUNDLES)):
        repo.write(f"lib/{name}/fleet.yaml", fleet_yaml(name, {ENFORCE: "baseline", "team": "a"}))
        repo.write(f"lib/{name}/app.yaml", yaml.safe_dump({**deployment, "metadata": {"name": name}}))
    for name in (f"cluster-{number}" for number in range(CLUSTERS)):
        spec = {"repo": repo.url, "paths": [f"clusters/{name}/*"], "targets": [{"clusterName": name}]}
        repo.write(f"config/{name}.yaml", yaml.safe_dump(fleet_object("GitRepo", name, spec=spec)))
        (links := repo.path / "clusters" / name).mkdir(parents=True)
        for bundle in (repo.path / "lib").iterdir():
            (links / bundle.name).symlink_to(os.path.relpath(bundle, links))
    repo.commit()
    repo.write("lib/app-0/fleet.yaml", fleet_yaml("app-0", {ENFORCE: "baseline", "team": "b"}))
    return repo, "config", "config/cluster-0.yaml"


def seconds(repo, config):
    started = time.perf_counter()
    installed_fleetns("diff", "--base", "HEAD", "--config", config, cwd=repo.path, code=1)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    cases = {f"{CLUSTERS} GitRepos that share {BUNDLES} bundles with workloads": generated}
    if COOKBOOK.is_file():
        cases = {"k8s-cookbook's 20 GitRepos": cookbook} | cases
    else:
        print("There is no copy of k8s-cookbook beside the checkout.", file=sys.stderr)
    rows = []
    for work, make in cases.items():
        with TemporaryDirectory() as directory:
            repo, every, one = make(Path(directory))
            rows.append(row := Timing(f"`diff --base`, {work}", "One of them", 2))
            for _ in range(runs):
                row.ours.append(seconds(repo, every))
                row.theirs.append(seconds(repo, one))
    print(markdown(rows))


if __name__ == "__main__":
    main()
