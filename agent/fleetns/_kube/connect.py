"""Finding a cluster and credentials for it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import yaml
from kubernetes import config
from kubernetes.client import ApiClient, Configuration

from fleetns._kube.client import CONCURRENCY, Kube
from fleetns._kube.kubeconfig import Kubeconfig, existing
from fleetns._kube.pool import STRETCH
from fleetns._kube.trust import trusting_client
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

# Room for the namespace writers, the status writers and every watch.
_POOL_SIZE = CONCURRENCY * (STRETCH + 2)
_CHECK_IT = "Check it with `kubectl config get-contexts`, or pass --kubeconfig or --context."


def connect(
    kubeconfig: str | os.PathLike[str] | None = None,
    context: str | None = None,
    may_write: Callable[[], bool] = lambda: True,
) -> Kube:
    """As kubectl does: the given file, else `$KUBECONFIG`, else `~/.kube/config`, else the pod's account."""
    try:
        files = kubeconfig_files(kubeconfig)
    except FleetnsError:
        if (
            kubeconfig
            or context
            or os.environ.get("KUBECONFIG")
            or "KUBERNETES_SERVICE_HOST" not in os.environ
        ):
            raise
        return _connect("the pod's service account", config.load_incluster_config, may_write)
    return _connect(f"the kubeconfig {files}", partial(_load_files, files, context), may_write)


def kubeconfig_files(kubeconfig: str | os.PathLike[str] | None) -> str:
    """A list as in `$KUBECONFIG`, of which at least one file exists."""
    files = os.fspath(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
    files = files or os.path.expanduser("~/.kube/config")  # noqa: PTH111 - must not fail without a home
    if existing(files):
        return files
    raise FleetnsError(
        Problem(
            message=f"there is no kubeconfig at {files}",
            remedy="Pass --kubeconfig or set KUBECONFIG. `render` and `diff --base` need no cluster.",
            reason=Reason.NO_KUBECONFIG,
        )
    )


def current_context(kubeconfig: str | os.PathLike[str] | None) -> str:
    """Empty if there is none, as in a pod."""
    with suppress(FleetnsError), using("the kubeconfig"):
        return Kubeconfig(kubeconfig_files(kubeconfig)).current
    return ""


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


@contextmanager
def using(origin: str, remedy: str = _CHECK_IT) -> Iterator[None]:
    """The loader reports a malformed file by whatever exception it trips on."""
    try:
        yield
    except Exception as error:
        # Other exceptions' texts may quote the file, credentials included.
        plain = isinstance(error, config.ConfigException | OSError | ImportError)
        raise FleetnsError(
            Problem(
                message=f"cannot use {origin}: {error if plain else 'it is malformed'}",
                remedy=remedy,
                reason=Reason.BAD_KUBECONFIG,
            )
        ) from None


def _load_files(files: str, name: str | None, into: Configuration) -> None:
    kubeconfig = Kubeconfig(files)
    context = kubeconfig.context(name or kubeconfig.current)
    context.load(into)
    if "exec" in context.user and not (into.api_key or into.cert_file):
        raise config.ConfigException("its credential plugin gave no credentials; try logging in again")


def _connect(origin: str, load: Callable[[Configuration], object], may_write: Callable[[], bool]) -> Kube:
    def client() -> ApiClient:
        configuration = Configuration()
        with using(origin):
            load(configuration)
            return _client(configuration)

    return Kube(client(), client, may_write)


def _client(configuration: Configuration) -> ApiClient:
    configuration.connection_pool_maxsize = _POOL_SIZE
    return trusting_client(configuration)
