"""etcd, kube-apiserver and, on request, kube-controller-manager, on loopback."""

import base64
import json
import re
import secrets
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import urllib3

from fleetns.testing._audit import POLICY, AuditLog
from fleetns.testing._process import Server, free_port
from fleetns.testing._programs import KUBERNETES, ControlPlaneError, find_program, find_version, missing_extra

_ADMINISTRATORS = ("admin", "operator", "system:kube-controller-manager")
_MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
_WARNING = re.compile(r'299 - "((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True, slots=True)
class Response:
    """The API server's answer."""

    status: int
    body: Any
    """Parsed JSON, or text where the server sent something else."""
    warnings: tuple[str, ...] = ()


class ControlPlane:
    """A throwaway cluster with RBAC and an audit log, and no nodes. Use it in a `with` block.

    `controllers` names those of kube-controller-manager to run, such as `csrsigning` and `namespace`.
    `apiserver_args` and `controller_args` are further flags for the two programs, and `kubernetes` is their
    version. MutatingAdmissionPolicy is turned on unless `default_gates` is set, as it must be before 1.34.
    """

    url: str
    ca_file: Path
    kubeconfig: Path
    """For `admin`, a member of `system:masters`. Like `url` and `ca_file`, it is set by `start`."""

    def __init__(
        self,
        *,
        apiserver_args: Sequence[str] = (),
        controllers: Sequence[str] = (),
        controller_args: Sequence[str] = (),
        kubernetes: str = KUBERNETES,
        default_gates: bool = False,
    ) -> None:
        self._kubernetes = kubernetes
        self._apiserver_args = (*(() if default_gates else _MUTATING_POLICIES), *apiserver_args)
        self._controllers = tuple(controllers)
        self._controller_args = tuple(controller_args)
        self._tokens = {user: secrets.token_hex(16) for user in _ADMINISTRATORS}
        self._apiserver: Server | None = None
        self._cleanup: ExitStack | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Installs what is missing, starts it, and returns once it serves."""
        if self._cleanup:
            raise ControlPlaneError("the control plane is already running.")
        self._cleanup = cleanup = ExitStack()
        try:
            self._directory = Path(tempfile.mkdtemp(prefix="fleetns-plane-"))
            cleanup.callback(shutil.rmtree, self._directory, ignore_errors=True)
            self._prepare()
            cleanup.callback(self._http.clear)
            self._start_etcd(cleanup)
            cleanup.callback(self.stop_apiserver)
            self.start_apiserver()
            if self._controllers:
                self._start_controllers(cleanup)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Ends every process and removes every file."""
        if self._cleanup:
            self._cleanup.close()
            self._cleanup = None

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = "application/json",
        user: str | None = None,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """Makes one request as the administrator `operator`, who impersonates `user` if one is given.

        `body` is sent as JSON unless it is text or bytes. A refusal is a `Response` like any other.
        """
        self._require_started()
        sent = {"Authorization": f"Bearer {self._tokens['operator']}", "Content-Type": content_type}
        if user:
            sent["Impersonate-User"] = user
        query = f"{'&' if '?' in path else '?'}{urlencode(params)}" if params else ""
        try:
            answer = self._http.request(
                method,
                f"{self.url}{path}{query}",
                body=body if body is None or isinstance(body, str | bytes) else json.dumps(body),
                headers={**sent, **(headers or {})},
            )
        except urllib3.exceptions.HTTPError as error:
            raise ControlPlaneError(f"{method} {path} got no answer: {error}") from error
        is_json = answer.data and answer.headers.get("Content-Type", "").startswith("application/json")
        warnings = _WARNING.findall(answer.headers.get("Warning", ""))
        return Response(
            answer.status,
            answer.json() if is_json else answer.data.decode(errors="replace"),
            tuple(re.sub(r"\\(.)", r"\1", warning) for warning in warnings),
        )

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """A kubeconfig with a real token of that ServiceAccount, which must exist."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        answer = self.request("POST", path, {"spec": {"expirationSeconds": 24 * 3600}})
        if answer.status != 201:
            raise ControlPlaneError(f"no token for {namespace}/{service_account}: {answer.body}")
        return self._write_kubeconfig(f"{namespace}.{service_account}", answer.body["status"]["token"])

    def audit(self) -> list[dict[str, Any]]:
        """The audit event of every request answered so far, oldest first."""
        self._require_started()
        return self._audit.events()

    def restart_apiserver(self) -> None:
        """Breaks every connection, and comes back on the same port with the same data."""
        self.stop_apiserver()
        self.start_apiserver()

    def stop_apiserver(self) -> None:
        """Kills the API server. etcd keeps running."""
        if self._apiserver:
            self._apiserver.stop()
            self._apiserver = None
            self._http.clear()
            self._audit.server_stopped()

    def start_apiserver(self) -> None:
        """Starts the API server unless it runs, and returns once it serves."""
        self._require_started()
        if self._apiserver:
            return
        args = [
            f"--etcd-servers={self._etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",  # so that calls to a Service stay on loopback
            "--tls-cert-file=server.pem",
            "--tls-private-key-file=server.pem",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--disable-admission-plugins=ServiceAccount",
            "--allow-privileged",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=1000000",  # megabytes: never rotate under the reader
            *self._apiserver_args,
        ]
        self._apiserver = Server(find_version("kube-apiserver", self._kubernetes), args, self._directory)
        self._apiserver.wait_until(self._serves)

    def _prepare(self) -> None:
        try:
            import trustme
        except ImportError as error:
            raise missing_extra("trustme") from error
        authority = trustme.CA()
        server = authority.issue_cert("127.0.0.1", "localhost", "kubernetes.default")
        authority.cert_pem.write_to_path(self._directory / "ca.crt")
        authority.private_key_pem.write_to_path(self._directory / "ca.key")
        server.private_key_and_cert_chain_pem.write_to_path(self._directory / "server.pem")
        trustme.CA().private_key_pem.write_to_path(self._directory / "accounts.key")
        tokens = "".join(f"{token},{user},{user},system:masters\n" for user, token in self._tokens.items())
        (self._directory / "tokens.csv").write_text(tokens)
        (self._directory / "audit-policy.json").write_text(json.dumps(POLICY))
        self._audit = AuditLog(self._directory / "audit.log")
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self.ca_file = self._directory / "ca.crt"
        self.kubeconfig = self._write_kubeconfig("admin", self._tokens["admin"])
        self._http = urllib3.PoolManager(ca_certs=str(self.ca_file), maxsize=32, retries=False, timeout=60)

    def _start_etcd(self, cleanup: ExitStack) -> None:
        self._etcd_url, peer_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        args = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            "--heartbeat-interval=20",
            "--election-timeout=100",  # milliseconds: a lone member has nobody to wait for
        ]
        etcd = Server(find_program("etcd"), args, self._directory)
        cleanup.callback(etcd.stop)
        etcd.wait_until(self._etcd_serves)

    def _start_controllers(self, cleanup: ExitStack) -> None:
        user = "system:kube-controller-manager"
        args = [
            f"--kubeconfig={self._write_kubeconfig('controllers', self._tokens[user])}",
            f"--controllers={','.join(self._controllers)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--cluster-signing-cert-file=ca.crt",
            "--cluster-signing-key-file=ca.key",
            *self._controller_args,
        ]
        manager = Server(find_version("kube-controller-manager", self._kubernetes), args, self._directory)
        cleanup.callback(manager.stop)
        # It has no readiness check. Its first request shows that it accepted its flags.
        manager.wait_until(lambda: any(event["user"].get("username") == user for event in self.audit()))

    def _etcd_serves(self) -> bool:
        try:
            return self._http.request("GET", f"{self._etcd_url}/health", timeout=2).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _serves(self) -> bool:
        # The built-in namespaces are made in the background, and readiness does not wait for them.
        paths = ["/readyz", *(f"/api/v1/namespaces/{n}" for n in ("kube-system", "kube-public", "default"))]
        try:
            return all(self.request("GET", path).status == 200 for path in paths)
        except ControlPlaneError:
            return False

    def _require_started(self) -> None:
        if not self._cleanup:
            raise ControlPlaneError("the control plane is not running. Use it in a `with` block.")

    def _write_kubeconfig(self, name: str, token: str) -> Path:
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        path = self._directory / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path
