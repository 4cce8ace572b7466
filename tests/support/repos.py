"""Throwaway git repositories."""

import os
import shutil
import subprocess
from pathlib import Path


def git_environment():
    """An environment in which git ignores the developer's own set-up."""
    return {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_NAME": "test",
        "GIT_AUTHOR_EMAIL": "test@example.com",
        "GIT_COMMITTER_NAME": "test",
        "GIT_COMMITTER_EMAIL": "test@example.com",
    }


class Repo:
    """A checkout on the branch master, created at `path`."""

    def __init__(self, path):
        self.path = Path(path).absolute()
        self.url = self.path.as_uri()
        self._environment = git_environment()
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=master", "--template=")

    def write(self, path, text):
        file = self.path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())

    def remove(self, path):
        target = self.path / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink()

    def commit(self, message="change"):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def git(self, *args, stdin=None):
        """Runs git here and gives its output, stripped."""
        command = ["git", "-c", "maintenance.auto=false", "-c", "protocol.file.allow=always", *map(str, args)]
        done = subprocess.run(command, cwd=self.path, env=self._environment, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()
