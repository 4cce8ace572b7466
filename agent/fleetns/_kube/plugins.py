"""Credential plugins, run unattended. The client's own runner gives them the terminal, and waits for ever."""

import base64
import json
import os
import subprocess
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from kubernetes.config import ConfigException

from fleetns._kube.client import Json
from fleetns._kube.cutoff import Cutoff
from fleetns._kube.kubeconfig import Context

# Beside the plugin waits a shell that kills their process group if our pipe closes without a line. The
# kernel closes it however we die.
_TETHERED = 'exec 3<&0 </dev/null; ( (read -r _ <&3 || kill -s KILL 0) >/dev/null 2>&1 & ); exec "$@" 3<&-'
_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)
_EXTENSION = "client.authentication.k8s.io/exec"
_CERTIFICATE_FIELDS = {"clientCertificateData": "client-certificate-data", "clientKeyData": "client-key-data"}


class Plugins:
    """Contexts that would run the very same command share one run: forty logins must not race for a token."""

    def __init__(self) -> None:
        self._runs: dict[str, Future[Json]] = {}

    def credentials(self, context: Context, cutoff: Cutoff) -> Json:
        """As the fields of a kubeconfig's user."""
        plugin = context.user["exec"]
        if plugin.get("interactiveMode") == "Always":
            raise ConfigException("its credential plugin needs a terminal, which --contexts gives to none")
        spec: Json = {"interactive": False}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = _cluster_info(context.cluster)
        request = json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})
        command = [plugin["command"], *(plugin.get("args") or ())]
        variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
        variables["KUBERNETES_EXEC_INFO"] = request
        mine: Future[Json] = Future()
        run = self._runs.setdefault(repr((command, variables, context.directory)), mine)
        if run is mine:
            try:
                mine.set_result(_parsed(_run(command, variables, context, cutoff)))
            except Exception as error:
                mine.set_exception(error)
        return run.result()


def _cluster_info(cluster: Json) -> Json:
    info = {field: cluster[field] for field in _CLUSTER_FIELDS if field in cluster}
    if "certificate-authority" in cluster and "certificate-authority-data" not in cluster:
        authority = Path(cluster["certificate-authority"]).read_bytes()
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions", ()):
        if extension["name"] == _EXTENSION:
            info["config"] = extension["extension"]
    return info


def _run(command: list[str], variables: dict[str, str], context: Context, cutoff: Cutoff) -> bytes:
    theirs, ours = os.pipe()
    with open(theirs, "rb") as stdin, open(ours, "wb", buffering=0) as tether:  # noqa: PTH123
        cutoff.tie(tether.close)
        done = subprocess.run(
            ["/bin/sh", "-c", _TETHERED, "fleetns", *command],
            stdin=stdin,
            capture_output=True,
            cwd=context.directory,
            env=os.environ | variables,
            start_new_session=True,  # Which has no terminal to prompt on.
        )
        if tether.closed:
            raise ConfigException("its credential plugin did not end in time")
        if not done.returncode:
            with suppress(ValueError):  # The cutoff has just closed it.
                tether.write(b"\n")  # A browser that it opened may stay.
            return done.stdout
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
    raise ConfigException(f"its credential plugin failed ({said or f'exit code {done.returncode}'})")


def _parsed(output: bytes) -> Json:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        status = json.loads(output)["status"]
        user = {"token": status["token"]} if status.get("token") else {}
        if status.get("clientCertificateData"):
            user |= {to: base64.b64encode(status[of].encode()) for of, to in _CERTIFICATE_FIELDS.items()}
        if user:
            return user
    raise ConfigException("its credential plugin gave no credentials; try logging in again")
