"""The commands of docs/install.md, the first of docs/remove.md, and somebody who types them."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from fleetns.testing import find_program
from tests.support.chart import DEPLOY, IMAGE
from tests.support.repos import Repo, git_environment
from tests.support.scene import BundleRepo

EXAMPLE_URL = "https://git.example.com/apps"
_PAGE, _REMOVAL = ((DEPLOY.parent / "docs" / name).read_text() for name in ("install.md", "remove.md"))
_SHELL = re.compile(r"^```sh\n(.*?)^```", re.M | re.S)


class Steps(NamedTuple):
    variables: str
    copy: str
    choose_git: str
    give_to_fleet: str
    read: str
    label_one: str
    label_group: str
    label_all: str
    guard: str
    start_live: str
    take_over: str
    upgrade: str
    remove: str


STEPS = Steps(*_SHELL.findall(_PAGE), remove=_SHELL.findall(_REMOVAL)[0])
(DEPENDENT_BUNDLE,) = re.findall(r"^```yaml\n(.*?)^```", _PAGE, re.M | re.S)


class Operator:
    """Has a checkout of fleetns's `deploy`, and a shell in a checkout of a repo of their own."""

    def __init__(self, directory, **variables):
        self.deploy = directory / "fleetns/deploy"
        shutil.copytree(DEPLOY, self.deploy, symlinks=True)
        self.origin, self.repo = BundleRepo(directory / "origin", "fleetns"), Repo(directory / "platform")
        self.origin.git("config", "receive.denyCurrentBranch", "ignore")
        self.repo.commit()
        self.repo.git("remote", "add", "origin", self.origin.url)
        self.repo.git("push", "--set-upstream", "origin", "master")
        self.variables = {
            "FLEETNS": self.deploy.parent,
            "IMAGE": IMAGE,
            "REPO_URL": self.origin.url,
            **variables,
        }
        programs = [str(find_program(name).parent) for name in ("helm", "kubectl")]
        path = os.pathsep.join([*programs, os.environ["PATH"]])
        self._environment = {**git_environment(), "PATH": path, "HOME": str(directory)}

    def run(self, script):
        """As the page has it, with its example values and then their own."""
        own = "".join(f"{name}='{value}'\n" for name, value in self.variables.items())
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", STEPS.variables + own + script],
            cwd=self.repo.path,
            env={**self._environment, "KUBECONFIG": f"{self._environment['HOME']}/kubeconfig"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def choose_git(self, url):
        file = self.repo.path / "fleetns/chart/from-git.yaml"
        assert EXAMPLE_URL in file.read_text()
        file.write_text(file.read_text().replace(EXAMPLE_URL, url))
        self.run(STEPS.choose_git)
