"""What the demo runs on: a control plane, a git repo, and the command itself, run as an operator would."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
import urllib3
import yaml

from fleetns._api.shipped import shipped
from fleetns._config.flags import FLEET_NAMESPACE
from fleetns._model.problems import FleetnsError, Problem
from fleetns.testing import ControlPlane, Response

_PATIENCE = 30


class Endpoints(NamedTuple):
    url: str
    shield_url: str


class Sandbox:
    def __init__(self, plane: ControlPlane, directory: Path) -> None:
        self.plane = plane
        self.directory = directory
        self.repo = directory / "bundles"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._environment = {
            **inherited,
            "KUBECONFIG": str(plane.kubeconfig),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "TMPDIR": str(directory),
        }
        shutil.copytree(shipped("bundles"), self.repo)
        self._git("init", "--initial-branch=master")
        self.commit("Add the example bundles")

    def heading(self, title: str) -> None:
        click.secho(f"\n== {title}", bold=True, fg="blue")

    def show(self, action: str, result: str = "") -> None:
        click.secho(f"\n{action}", bold=True)
        if result:
            click.echo(result)

    def fleetns(self, *arguments: str, expect: int = 0) -> None:
        self.show(f"$ fleetns {shlex.join(arguments)}")
        sys.stdout.flush()
        with self._start(*arguments, stderr=subprocess.STDOUT) as process:
            code = process.wait()
        if code != expect:
            raise _surprise(f"fleetns {arguments[0]} exited {code}, not {expect}")

    def install(self, *arguments: str) -> None:
        """Applies the manifests that a command prints."""
        self.show(f"$ fleetns {shlex.join(arguments)} | kubectl apply -f -")
        with self._start(*arguments, stdout=subprocess.PIPE) as process:
            manifests = list(yaml.safe_load_all(process.communicate()[0]))
        for manifest in manifests:
            plural = f"{manifest['kind'].lower()}s".replace("policys", "policies")
            self.create(f"/apis/{manifest['apiVersion']}/{plural}", manifest)
            click.echo(f"{manifest['kind']} {manifest['metadata']['name']} created")

    def patch(self, *arguments: str) -> None:
        """Commits the patch that a command prints."""
        file = self.directory / "suggested.patch"
        self.show(f"$ fleetns {shlex.join(arguments)} | git -C bundles apply")
        sys.stdout.flush()
        with file.open("wb") as out, self._start(*arguments, stdout=out) as process:
            if (code := process.wait()) != 1:
                raise _surprise(f"fleetns {arguments[0]} exited {code}, not 1")
        self._git("apply", str(file))
        self._commit_edit("Raise Pod Security")

    @contextmanager
    def sidecar(self, *arguments: str) -> Iterator[Endpoints]:
        self._issue_certificate()
        arguments = ("run", *arguments, "--listen", "127.0.0.1:0")
        arguments += ("--shield-listen", "127.0.0.1:0", "--shield-certs", "tls")
        self.show(f"$ fleetns {shlex.join(arguments)} &")
        log = self.directory / "sidecar.log"
        with log.open("w") as file, self._start(*arguments, stderr=file) as process:
            try:
                self.until("the sidecar's start", lambda: "is the leader" in log.read_text())
                addresses = dict(re.findall(r"(listening|shield is) on (\S+)", log.read_text()))
                yield Endpoints(
                    f"http://{addresses['listening']}", f"https://{addresses['shield is']}/shield"
                )
            finally:
                process.terminate()

    def edit(self, bundle: str, old: str, new: str) -> None:
        file = self.repo / bundle / "fleet.yaml"
        file.write_text(file.read_text().replace(old, new))
        self._commit_edit(f"Change {bundle}")

    def add_bundle(self, bundle: str, text: str) -> None:
        (self.repo / bundle).mkdir()
        (self.repo / bundle / "fleet.yaml").write_text(text)
        self.show(f"A new {bundle}/fleet.yaml:", text.rstrip())

    def remove_bundle(self, bundle: str) -> None:
        shutil.rmtree(self.repo / bundle)

    def commit(self, message: str) -> None:
        self._git("add", "--all")
        self._git("-c", "user.name=demo", "-c", "user.email=demo@example.com", "commit", "--message", message)

    def deliver_push(self, sidecar: str) -> None:
        payload = {"ref": "refs/heads/master", "repository": {"html_url": self.repo.as_uri()}}
        answer = urllib3.request(
            "POST", f"{sidecar}/webhook", json=payload, headers={"X-GitHub-Event": "push"}
        )
        self.show("The git host calls /webhook:", f"{answer.status} {answer.data.decode().strip()}")

    def create(self, collection: str, body: Mapping[str, Any]) -> None:
        answer = self.plane.request("POST", collection, body, params={"fieldManager": "kubectl"})
        if answer.status >= 300:
            raise _surprise(answer.body["message"])

    def account(self, name: str, namespaces: list[str]) -> str:
        """A service account that may create namespaces, and write these. Returns its user name."""
        rbac, metadata = "rbac.authorization.k8s.io", {"metadata": {"name": name}}
        rule = {"apiGroups": [""], "resources": ["namespaces"]}
        write = {**rule, "resourceNames": namespaces, "verbs": ["get", "patch", "update"]}
        self.create(f"/api/v1/namespaces/{FLEET_NAMESPACE}/serviceaccounts", metadata)
        self.create(
            f"/apis/{rbac}/v1/clusterroles", {**metadata, "rules": [write, {**rule, "verbs": ["create"]}]}
        )
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": FLEET_NAMESPACE}],
        }
        self.create(f"/apis/{rbac}/v1/clusterrolebindings", {**metadata, **binding})
        return f"system:serviceaccount:{FLEET_NAMESPACE}:{name}"

    def labels(self, namespace: str) -> dict[str, str]:
        return _labels_of(self.plane.request("GET", f"/api/v1/namespaces/{namespace}"))

    def show_labels(self, namespace: str) -> None:
        self.show(f"Labels of {namespace}:", listing(self.labels(namespace)))

    def label(self, namespace: str, labels: Mapping[str, str]) -> dict[str, str]:
        """As `kubectl label` would. Returns the labels as that left them."""
        answer = self.plane.request(
            "PATCH",
            f"/api/v1/namespaces/{namespace}",
            {"metadata": {"labels": labels}},
            content_type="application/merge-patch+json",
            params={"fieldManager": "kubectl"},
        )
        return dict(answer.body["metadata"]["labels"])

    def privileged_pod(self, namespace: str, name: str, *, dry_run: bool = False) -> Response:
        container = {"name": name, "image": name, "securityContext": {"privileged": True}}
        pod = {"metadata": {"name": name}, "spec": {"containers": [container]}}
        params = {"dryRun": "All"} if dry_run else {}
        return self.plane.request("POST", f"/api/v1/namespaces/{namespace}/pods", pod, params=params)

    def nightly_job(self, namespace: str, name: str) -> None:
        """With the defaults that most manifests have."""
        pod = {"spec": {"restartPolicy": "Never", "containers": [{"name": name, "image": name}]}}
        spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": pod}}}
        path = f"/apis/batch/v1/namespaces/{namespace}/cronjobs"
        self.create(path, {"metadata": {"name": name}, "spec": spec})

    def update_like_fleet(
        self, user: str, namespace: str, labels: Mapping[str, str], *, dry_run: bool
    ) -> set[str]:
        """Writes the namespace back with only these labels. Returns the keys that it is left with."""
        path = f"/api/v1/namespaces/{namespace}"
        body = self.plane.request("GET", path, user=user).body
        body["metadata"]["labels"] = dict(labels)
        params = {"dryRun": "All"} if dry_run else {}
        answer = self.plane.request(
            "PUT", path, body, user=user, params=params, headers={"User-Agent": "fleetagent"}
        )
        return set(answer.body["metadata"]["labels"])

    def create_like_helm(self, user: str, namespace: str) -> dict[str, str]:
        """Returns the labels in the server's answer."""
        body = {"metadata": {"name": namespace, "labels": {"name": namespace}}}
        params = {"fieldManager": "fleetagent"}
        return _labels_of(self.plane.request("POST", "/api/v1/namespaces", body, user=user, params=params))

    def until(self, what: str, happened: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not happened():
            if time.monotonic() > deadline:
                raise _surprise(f"{what} did not come within {_PATIENCE} s")
            time.sleep(0.05)

    def _commit_edit(self, message: str) -> None:
        """Of one file."""
        lines = self._git("diff", "--unified=0", "--no-color").splitlines()[5:]
        file = self._git("diff", "--name-only").strip()
        self.show(f"In git, {file}:", "\n".join(line for line in lines if line[0] in "+-"))
        self.commit(message)

    def _issue_certificate(self) -> None:
        import trustme  # The control plane has shown that it is there.

        authority, directory = trustme.CA(), self.directory / "tls"
        issued = authority.issue_cert("127.0.0.1")
        directory.mkdir()
        authority.cert_pem.write_to_path(str(directory / "ca.crt"))
        issued.cert_chain_pems[0].write_to_path(str(directory / "tls.crt"))
        issued.private_key_pem.write_to_path(str(directory / "tls.key"))

    def _start(self, *arguments: str, **streams: Any) -> "subprocess.Popen[bytes]":
        # In a pod, the default agent namespace would be the pod's own.
        home = ("--agent-namespace", FLEET_NAMESPACE) if arguments[0] != "crds" else ()
        command = [sys.executable, "-m", "fleetns", *arguments, *home]
        return subprocess.Popen(command, cwd=self.directory, env=self._environment, **streams)

    def _git(self, *arguments: str) -> str:
        if not shutil.which("git"):
            raise FleetnsError(Problem(message="the demo needs git", remedy="Install it."))
        command = ["git", *arguments]
        return subprocess.run(
            command, cwd=self.repo, env=self._environment, check=True, capture_output=True, text=True
        ).stdout


def listing(labels: Mapping[str, str]) -> str:
    return "\n".join(f"  {key}={value}" for key, value in labels.items())


def _labels_of(answer: Response) -> dict[str, str]:
    if answer.status >= 300:
        raise _surprise(answer.body["message"])
    labels = answer.body["metadata"]["labels"]
    return {key: value for key, value in labels.items() if key != "kubernetes.io/metadata.name"}


def _surprise(what: str) -> FleetnsError:
    return FleetnsError(Problem(message=f"the demo went wrong: {what}", remedy="Please report this."))
