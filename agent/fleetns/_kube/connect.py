"""Finding a cluster and credentials for it."""

import os
from collections.abc import Callable
from pathlib import Path

import yaml
from kubernetes import config
from kubernetes.client import ApiClient, Configuration

from fleetns._kube.client import CONCURRENCY, Kube
from fleetns._model.problems import FleetnsError, Problem

# Room for the namespace writers, the status writers and every watch.
_POOL_SIZE = CONCURRENCY * 3


def connect(kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None) -> Kube:
    """As kubectl does: the given file, else `$KUBECONFIG`, else `~/.kube/config`, else the pod's account."""
    named = os.fspath(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    files = named or os.path.expanduser("~/.kube/config")  # noqa: PTH111 - must not fail without a home
    if any(Path(file).is_file() for file in files.split(os.pathsep)):
        return _connect(
            f"the kubeconfig {files}",
            lambda into: config.load_kube_config(files, context, into, persist_config=False),
        )
    if not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _connect("the pod's service account", config.load_incluster_config)
    raise FleetnsError(
        Problem(
            message=f"there is no kubeconfig at {files}",
            remedy="Pass --kubeconfig or set KUBECONFIG. `render` and `diff --base` need no cluster.",
            reason="NoKubeconfig",
        )
    )


def connect_with_token(kubeconfig: bytes, origin: str) -> Kube:
    """A kubeconfig stored in a cluster may supply an address and a token, but run or read nothing."""

    def load(into: Configuration) -> None:
        document = yaml.safe_load(kubeconfig)
        for entry in document["users"]:
            entry["user"] = {"token": entry["user"]["token"]}
        for entry in document["clusters"]:
            entry["cluster"].pop("certificate-authority", None)
        config.load_kube_config_from_dict(document, client_configuration=into, persist_config=False)

    return _connect(f"the kubeconfig in {origin}", load)


def certificate_client(like: Kube, certificate: Path, key: Path) -> ApiClient:
    """A client for the same server that presents this certificate and no other credential."""
    configuration = Configuration()
    for name in ("host", "ssl_ca_cert", "ca_cert_data", "verify_ssl", "tls_server_name", "proxy", "no_proxy"):
        setattr(configuration, name, getattr(like.configuration, name))
    configuration.cert_file, configuration.key_file = str(certificate), str(key)
    return _client(configuration)


def _connect(origin: str, load: Callable[[Configuration], object]) -> Kube:
    def client() -> ApiClient:
        configuration = Configuration()
        try:
            load(configuration)
        except Exception as error:  # The loader reports a malformed file by whatever exception it trips on.
            # Other exceptions' texts may quote the file, credentials included.
            plain = isinstance(error, config.ConfigException | OSError)
            raise FleetnsError(
                Problem(
                    message=f"cannot use {origin}: {error if plain else 'it is malformed'}",
                    remedy="Check it with `kubectl config get-contexts`, or pass --kubeconfig or --context.",
                    reason="BadKubeconfig",
                )
            ) from None
        return _client(configuration)

    return Kube(client(), reload=client)


def _client(configuration: Configuration) -> ApiClient:
    configuration.connection_pool_maxsize = _POOL_SIZE
    return ApiClient(configuration)
