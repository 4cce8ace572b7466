"""Real git servers on loopback: `serve_http`, `serve_https` and `serve_ssh`, each a context manager."""

import base64
import getpass
import gzip
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.forward_proxy import ELSEWHERE
from tests.support.repos import git_environment


class Request(NamedTuple):
    method: str
    path: str
    authorization: str | None
    body: bytes

    @property
    def is_fetch(self):
        """Whether it asks for objects, and not just for refs."""
        return b"want " in self.body


class HttpServer(ThreadingHTTPServer):
    """Git's smart HTTP protocol. These attributes may be changed while it runs:

    `auth`: the (user, password) that it requires. `down`: answer 503. `hang`: hold every request.
    `old_protocol`: speak version 0. `intercept`: gives (status, headers, body) for a Request, or None.
    `stalls_after`: gives the bytes of a Request's answer after which to wait for `stall_seconds`, or None.
    """

    def __init__(self, repo, auth, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repo = repo
        self.auth = auth
        self.down = self.hang = self.old_protocol = False
        self.intercept = lambda request: None
        self.stalls_after, self.stall_seconds = lambda request: None, 60
        self.requests = []
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/team/repo.git"
        self.ca_pem = None
        if tls:
            authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1", ELSEWHERE).configure_cert(context)
            self.ca_pem = authority.cert_pem.bytes()
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def server_bind(self):
        self.socket.bind(self.server_address)  # Without the base class's look-up of its own name.
        self.server_port = self.socket.getsockname()[1]

    def answer(self, request, protocol):
        if self.down:
            return 503, {}, b"down\n"
        if answer := self.intercept(request):
            return answer
        if self.auth and request.authorization != basic(*self.auth):
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        protocol = "" if self.old_protocol else protocol
        if request.path == "/team/repo.git/info/refs?service=git-upload-pack":
            greeting = b"" if "version=2" in protocol else b"001e# service=git-upload-pack\n0000"
            refs = self._upload_pack(protocol, b"", "--advertise-refs")
            return 200, {"Content-Type": "application/x-git-upload-pack-advertisement"}, greeting + refs
        if request.path == "/team/repo.git/git-upload-pack":
            result = self._upload_pack(protocol, request.body)
            return 200, {"Content-Type": "application/x-git-upload-pack-result"}, result
        return 404, {}, b""

    def _upload_pack(self, protocol, body, *options):
        command = ["git", "upload-pack", "--stateless-rpc", *options, self.repo.path]
        environment = git_environment() | {"GIT_PROTOCOL": protocol}
        return subprocess.run(command, input=body, env=environment, capture_output=True).stdout


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # Clients are killed, and refuse certificates, on purpose.
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        request = Request(self.command, self.path, self.headers.get("Authorization"), body)
        self.server.requests.append(request)
        while self.server.hang:
            time.sleep(0.02)
        status, headers, content = self.server.answer(request, self.headers.get("Git-Protocol", ""))
        self.send_response(status)
        closing = {"Connection": "close"} if self.close_connection else {}
        for name, value in {**headers, **closing, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if (first := self.server.stalls_after(request)) and first < len(content):
            self.wfile.write(content[:first])
            time.sleep(self.server.stall_seconds)
            content = content[first:]
        self.wfile.write(content)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *args):
        pass


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@contextmanager
def serve_http(repo, auth=None, *, tls=False):
    with HttpServer(repo, auth, tls) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.hang = False
            server.shutdown()
            thread.join()


@contextmanager
def mute_port():
    """It accepts connections, and says nothing."""
    with ExitStack() as stack:
        listener, stop = stack.enter_context(socket.create_server(("127.0.0.1", 0))), threading.Event()
        listener.settimeout(0.1)

        def accept():
            while not stop.is_set():
                with suppress(TimeoutError):
                    stack.enter_context(listener.accept()[0])

        (thread := threading.Thread(target=accept)).start()
        try:
            yield listener.getsockname()[1]
        finally:
            stop.set()
            thread.join()


def serve_https(repo, auth=None):
    return serve_http(repo, auth, tls=True)


def private_pem(key):
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def ssh_key_pair():
    """A private key and its public line, as bytes."""
    key = ec.generate_private_key(ec.SECP256R1())
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    form = serialization.PrivateFormat.OpenSSH
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()), public


@dataclass
class SshServer:
    url: str
    private_key: bytes
    known_hosts: bytes


@contextmanager
def serve_ssh(repo):
    """OpenSSH's sshd, which lets one key do one thing: fetch `repo`. Skips the test where there is none."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not sshd or not shutil.which("ssh"):
        pytest.skip("OpenSSH's sshd and ssh are not installed")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Its privilege separation needs this when run by root.
    (host_key, host_public), (client_key, client_public) = ssh_key_pair(), ssh_key_pair()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "host").touch(0o600)
        (home / "host").write_bytes(host_key)
        (home / "authorized").write_bytes(b"restrict " + client_public + b"\n")
        (home / "config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/authorized\n"
            "PidFile none\nStrictModes no\nAuthenticationMethods publickey\nAcceptEnv GIT_PROTOCOL\n"
            f"ForceCommand {shutil.which('git')} upload-pack '{repo.path}'\n"
        )
        log = home / "log"
        log.touch()
        with subprocess.Popen([sshd, "-D", "-f", home / "config", "-E", log]) as process:
            try:
                while "Server listening" not in log.read_text():
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.01)
                yield SshServer(
                    url=f"ssh://{getpass.getuser()}@127.0.0.1:{port}/team/repo.git",
                    private_key=client_key,
                    known_hosts=f"[127.0.0.1]:{port} ".encode() + host_public + b"\n",
                )
            finally:
                process.terminate()
