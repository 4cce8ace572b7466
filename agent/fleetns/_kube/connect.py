"""Finding a cluster and credentials for it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml
from kubernetes import config
from kubernetes.client import ApiClient, Configuration

from fleetns._kube.client import CONCURRENCY, Json, Kube
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

# Room for the namespace writers, the status writers and every watch.
_POOL_SIZE = CONCURRENCY * 3


def connect(
    kubeconfig: str | os.PathLike[str] | None = None,
    context: str | None = None,
    may_write: Callable[[], bool] = lambda: True,
) -> Kube:
    """As kubectl does: the given file, else `$KUBECONFIG`, else `~/.kube/config`, else the pod's account."""
    named = os.fspath(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    files = named or os.path.expanduser("~/.kube/config")  # noqa: PTH111 - must not fail without a home
    if any(Path(file).is_file() for file in files.split(os.pathsep)):
        return _connect(f"the kubeconfig {files}", partial(_load_files, files, context), may_write)
    if not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _connect("the pod's service account", config.load_incluster_config, may_write)
    raise FleetnsError(
        Problem(
            message=f"there is no kubeconfig at {files}",
            remedy="Pass --kubeconfig or set KUBECONFIG. `render` and `diff --base` need no cluster.",
            reason=Reason.NO_KUBECONFIG,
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

    return _connect(f"the kubeconfig in {origin}", load, may_write=lambda: False)


def certificate_client(like: Kube, certificate: Path, key: Path) -> ApiClient:
    """A client for the same server that presents this certificate and no other credential."""
    configuration = Configuration()
    for name in ("host", "ssl_ca_cert", "ca_cert_data", "verify_ssl", "tls_server_name", "proxy", "no_proxy"):
        setattr(configuration, name, getattr(like.configuration, name))
    configuration.cert_file, configuration.key_file = str(certificate), str(key)
    return _client(configuration)


def _load_files(files: str, context: str | None, into: Configuration) -> None:
    """The client's loader, held to kubectl's ways where it would reach another cluster or identity."""
    paths = [Path(file) for file in files.split(os.pathsep)]
    documents = [yaml.safe_load(path.read_bytes()) or {} for path in paths if path.is_file()]

    def first(section: str, name: str | None) -> Json:
        entries = (entry for document in documents for entry in document.get(f"{section}s") or ())
        return next((entry.get(section) or {} for entry in entries if entry["name"] == name), {})

    # Of several files, the client would follow the last one's current context.
    context = context or next(filter(None, (document.get("current-context") for document in documents)), None)
    user = first("user", first("context", context).get("user"))
    if any(user.get(field) for field in ("as", "as-groups", "as-uid")):
        raise config.ConfigException("its user impersonates another (`as`), which fleetns cannot do on top")
    config.load_kube_config(files, context, into, persist_config=False)
    if "exec" in user and not (into.api_key or into.cert_file):
        raise config.ConfigException("its credential plugin gave no credentials; try logging in again")


def _connect(origin: str, load: Callable[[Configuration], object], may_write: Callable[[], bool]) -> Kube:
    def client() -> ApiClient:
        configuration = Configuration()
        try:
            load(configuration)
            return _client(configuration)
        except Exception as error:  # The loader reports a malformed file by whatever exception it trips on.
            # Other exceptions' texts may quote the file, credentials included.
            plain = isinstance(error, config.ConfigException | OSError | ImportError)
            raise FleetnsError(
                Problem(
                    message=f"cannot use {origin}: {error if plain else 'it is malformed'}",
                    remedy="Check it with `kubectl config get-contexts`, or pass --kubeconfig or --context.",
                    reason=Reason.BAD_KUBECONFIG,
                )
            ) from None

    return Kube(client(), client, may_write)


def _client(configuration: Configuration) -> ApiClient:
    configuration.connection_pool_maxsize = _POOL_SIZE
    return ApiClient(configuration)
