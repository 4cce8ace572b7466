"""Repos that Fleet can deploy."""

import secrets
import tempfile
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.scene import BundleRepo, Scene
from tests.support.workloads import template, workload


class DeployableRepo(BundleRepo):
    def bundle(self, directory, *args, **more):
        """Adds a ConfigMap to a new bundle: to Fleet, a directory with only `fleet.yaml` is none."""
        if not (self.path / directory).exists():
            self.manifest(directory, "ConfigMap", name=f"workload-{secrets.token_hex(4)}")
        super().bundle(directory, *args, **more)

    def manifest(self, directory, kind, **metadata):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata}
        self.write(f"{directory}/{kind.lower()}.yaml", yaml.safe_dump(manifest))

    def pod(self, directory, *, privileged):
        """One that passes only the level `privileged`, or else one that passes `restricted`."""
        manifest = workload("Pod", directory, template("privileged" if privileged else "restricted"))
        self.write(f"{directory}/pod.yaml", yaml.safe_dump(manifest))


class FleetScene(Scene):
    def new_repo(self):
        name = self.cluster.unique("repo")
        return DeployableRepo(self.directory / name, name)


@contextmanager
def checked_out(repo, commit):
    with tempfile.TemporaryDirectory() as directory:
        checkout = Path(directory, "checkout")
        repo.git("clone", "--quiet", "--no-checkout", repo.path, checkout)
        repo.git("-C", checkout, "checkout", "--quiet", commit)
        yield checkout
