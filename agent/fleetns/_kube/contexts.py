"""Clients for many contexts of one kubeconfig, which is read once."""

import base64
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import NamedTemporaryFile

from kubernetes.client import ApiClient, Configuration
from kubernetes.config import ConfigException

from fleetns._config.flags import StrPath
from fleetns._kube.client import Json
from fleetns._kube.connect import kubeconfig_files, using
from fleetns._kube.cutoff import Cutoff
from fleetns._kube.kubeconfig import Kubeconfig
from fleetns._kube.plugins import Plugins
from fleetns._kube.trust import trusting_client
from fleetns._model.problems import usage

_MOST_NAMED = 5


class Contexts:
    """Safe to share between threads. Keys and certificates are written to `scratch`."""

    def __init__(self, kubeconfig: StrPath | None, scratch: Path) -> None:
        self._files = kubeconfig_files(kubeconfig)
        self._scratch = scratch
        self._plugins = Plugins()
        with using(f"the kubeconfig {self._files}"):
            self._kubeconfig = Kubeconfig(self._files)

    def matching(self, glob: str) -> list[str]:
        """A `*` also matches the slashes and colons that cloud providers put in names."""
        names = self._kubeconfig.names
        if matches := [glob] if glob in names else [name for name in names if fnmatchcase(name, glob)]:
            return matches
        near = [name for name in names if fnmatchcase(name.lower(), f"*{glob.lower()}*")]
        near = near or get_close_matches(glob.replace("*", ""), names, _MOST_NAMED, cutoff=0.5)
        listed = ", ".join((near or names)[:_MOST_NAMED])
        hint = f"Did you mean {listed}?" if near else f"Its contexts include {listed}."
        raise usage(
            f"no context of {self._files} matches {glob!r}", hint if names else "It has no contexts at all."
        )

    def client(self, name: str, cutoff: Cutoff) -> ApiClient:
        with using("the context", "Try it with kubectl, which can also log you in."):
            context = self._kubeconfig.context(name)
            user = context.user
            if user.get("auth-provider", {}).get("name") == "gcp":
                # The client would run its command where no time limit reaches it.
                raise ConfigException(
                    "kubectl has dropped its auth-provider, gcp, for gke-gcloud-auth-plugin"
                )
            if "exec" in user and not user.keys() & {"token", "tokenFile"}:
                user |= self._plugins.credentials(context, cutoff)
            user.pop("exec", None)
            self._write_out(context.cluster, "certificate-authority")
            self._write_out(user, "client-certificate")
            self._write_out(user, "client-key")
            configuration = Configuration()
            context.load(configuration)
            client = trusting_client(configuration)
            cutoff.tie_sockets(client)
            return client

    def _write_out(self, entry: Json, field: str) -> None:
        """The client shares such files across the process, and hands one out before it has written it."""
        if data := entry.pop(f"{field}-data", None):
            with NamedTemporaryFile(dir=self._scratch, delete=False) as file:
                file.write(base64.b64decode(data))
            entry[field] = file.name
