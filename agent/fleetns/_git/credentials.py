"""Turns an `Access` into a URL without credentials and an environment that carries them."""

import base64
import codecs
import math
import os
import pwd
import re
import shlex
import ssl
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

from fleetns._git import githubapp, proxies, tunnel
from fleetns._git.access import Access
from fleetns._git.failures import Cause, FetchError
from fleetns._git.process import Environment
from fleetns._git.urls import Address, is_url, parse

_BASIC_AUTH = "kubernetes.io/basic-auth"
_SSH_AUTH = "kubernetes.io/ssh-auth"
_REMOTE_SCHEMES = ("http", "https", "ssh")
_LOCAL_SCHEMES = ("file", "git")


@contextmanager
def connect(
    access: Access, app_token: Callable[[Address], bytes], scratch: Path, longest_silence: int
) -> Iterator[tuple[str, Environment]]:
    """Files that git needs, such as an SSH key, are in `scratch`, and only inside the block."""
    with ExitStack() as cleanup:
        setup = _Setup(access, scratch, cleanup)
        url, address = access.url.strip(), _checked_address(access)
        if address and address.scheme == "ssh":
            setup.ssh(address, longest_silence)
        elif address and address.scheme in ("http", "https"):
            url = address.origin + quote(address.path, safe="%/:~!$&'()*+,;=")
            setup.tls()
            setup.http_proxy(address)
            setup.login(address, app_token)
        try:
            yield url, Environment(setup.personal, setup.variables, setup.config, setup.secrets)
        except FetchError as error:
            if setup.proxy and error.cause in (Cause.UNREACHABLE, Cause.CERTIFICATE):
                raise setup.proxy.blame(error) from None
            raise


def _checked_address(access: Access) -> Address | None:
    """None stands for a repository on this machine."""
    url = access.url.strip()
    address = parse(url)
    local = url.startswith("file://") or not is_url(url)
    if local and not access.trusted:
        raise FetchError(
            "a GitRepo that is read from a cluster cannot name a local path", "Use an https:// or SSH URL."
        )
    if local and url and url.isprintable():
        return None
    if not address or not _is_plain(address):
        raise FetchError(
            "that is not a valid git URL",
            "Write it as https://host/path or git@host:path, and percent-encode any password in it.",
        )
    if address.scheme not in _schemes(access):
        raise FetchError(f"the scheme {address.scheme}:// is not allowed", "Use an https:// or SSH URL.")
    return address


def _is_plain(address: Address) -> bool:
    if address.scheme == "ssh":
        user_is_a_name = re.fullmatch(r"(\w[\w.@+-]*)?", address.user) is not None
        return user_is_a_name and address.password is None and not address.path.startswith("-")
    return not re.search(r"[@?#]", address.path) and address.user.isprintable()


def _schemes(access: Access) -> tuple[str, ...]:
    return _REMOTE_SCHEMES + (_LOCAL_SCHEMES if access.trusted else ())


class _Setup:
    def __init__(self, access: Access, scratch: Path, cleanup: ExitStack) -> None:
        self._scratch = scratch
        self._access = access
        self._cleanup = cleanup
        self.personal = access.trusted and not access.secret and not access.secret_type
        self.variables = {"GIT_ALLOW_PROTOCOL": ":".join(_schemes(access))}
        self.config: list[tuple[str, str]] = []
        self.secrets: list[str] = []
        self.proxy: proxies.Proxy | None = None

    def tls(self) -> None:
        if self._access.insecure_skip_tls_verify:
            self.variables["GIT_SSL_NO_VERIFY"] = "1"
        else:
            self._trust("GIT_SSL_CAINFO", _text(self._access.ca_bundle or b""), proxies.proxy_authorities())

    def http_proxy(self, address: Address) -> None:
        """git is handed the decision, since it reads the environment by other rules than Fleet."""
        url = self._choose_proxy(address)
        self.variables |= dict.fromkeys(proxies.VARIABLES, url)
        if url:
            self.variables |= {"no_proxy": "", "NO_PROXY": ""}

    def _choose_proxy(self, address: Address) -> str:
        """Its URL, or nothing."""
        self.proxy = proxies.proxy_for(address)
        if self.proxy is None:
            return ""
        at = self.proxy.address
        self.secrets += [self.proxy.url, at.password or at.user]
        if at.scheme == "https":
            self._trust("GIT_PROXY_SSL_CAINFO", proxies.proxy_authorities())
        return self.proxy.url

    def _trust(self, variable: str, *bundles: bytes) -> None:
        """As in Fleet, they add to the machine's authorities."""
        if any(bundles):
            system = os.environ.get(variable) or ssl.get_default_verify_paths().cafile
            self.variables[variable] = self._file(
                b"\n".join([*bundles, Path(system).read_bytes() if system else b""])
            )

    def login(self, address: Address, app_token: Callable[[Address], bytes]) -> None:
        access = self._access
        if access.secret_type == _BASIC_AUTH:
            user, password = (_text(access.secret.get(key, b"")) for key in ("username", "password"))
            if not user and not password:
                raise FetchError("the Secret has no username and no password", "Add those keys to it.")
            self._send(*((user, password) if user else (password, b"")))
        elif access.secret_type != _SSH_AUTH and (access.secret or access.secret_type):
            if missing := [key for key in githubapp.KEYS if not access.secret.get(key)]:
                raise FetchError(
                    f"the Secret is not basic-auth or ssh-auth, and as a GitHub App it lacks {missing[0]}",
                    f"Set its type to {_BASIC_AUTH} or {_SSH_AUTH}, or add the GitHub App's keys.",
                )
            self._send(b"x-access-token", app_token(address))
        elif address.user and address.password is None and self.personal:
            # Either a name for the user's credential helper or, failing that, a token.
            self.secrets.append(address.user)
            self.config.append((f"credential.{address.origin}.username", address.user))
            self.config.append((f"credential.{address.origin}.helper", "!f() { echo password=; }; f"))
        elif address.user or address.password:
            self._send(address.user.encode(), (address.password or "").encode())

    def _send(self, user: bytes, password: bytes) -> None:
        """Sends the credentials unasked, which saves a round trip and a helper process."""
        encoded = base64.b64encode(user + b":" + password).decode()
        self.secrets += [encoded, (password or user).decode(errors="replace")]
        self.config += [
            ("http.extraHeader", ""),  # Drops those of the user's configuration.
            ("http.extraHeader", f"Authorization: Basic {encoded}"),
            ("http.followRedirects", "false"),  # git would send the header on to the new host.
        ]

    def ssh(self, address: Address, longest_silence: int) -> None:
        access = self._access
        self._stand_in_for_passwd()
        known_hosts = _text(access.secret.get("known_hosts", b"")) or _text(access.known_hosts or b"")
        if self.personal:
            if known_hosts and not {"GIT_SSH", "GIT_SSH_COMMAND"} & os.environ.keys():
                self._ssh_command(f'-oGlobalKnownHostsFile="{self._file(known_hosts)}"')
            return
        if not (key := _text(access.secret.get("ssh-privatekey", b""))):
            raise FetchError(
                "an SSH URL needs a private key",
                f"Name a Secret of type {_SSH_AUTH}, with the key ssh-privatekey, in clientSecretName.",
            )
        if not known_hosts:
            raise FetchError(
                "no SSH host keys are known",
                "Add the server's verified keys (see ssh-keyscan) to the Secret, as known_hosts; "
                "or let fleetns get Fleet's ConfigMap known-hosts, if that has them.",
            )
        self._ssh_command(
            f"-F{os.devnull}",
            "-oBatchMode=yes",
            f"-oConnectTimeout={longest_silence}",
            f"-oServerAliveInterval={math.ceil(longest_silence / 3)}",  # ssh gives up after three.
            "-oStrictHostKeyChecking=yes",
            "-oUpdateHostKeys=no",
            f'-oUserKnownHostsFile="{self._file(known_hosts)}"',
            f"-oGlobalKnownHostsFile={os.devnull}",
            "-oPreferredAuthentications=publickey",
            "-oIdentitiesOnly=yes",
            "-oIdentityAgent=none",
            f'-oIdentityFile="{self._file(key)}"',
            *([] if address.user else ["-oUser=git"]),
            *self._tunnel(address),
        )

    def _tunnel(self, address: Address) -> list[str]:
        if not (url := self._choose_proxy(address)):
            return []
        self.variables |= {tunnel.PROXY_VARIABLE: url, "SHELL": "/bin/sh"}  # ssh runs the command in $SHELL.
        command = shlex.join([sys.executable, "-I", tunnel.__file__]).replace("%", "%%")
        return [f"-oProxyCommand={command} '%h' %p"]

    def _ssh_command(self, *options: str) -> None:
        self.variables |= {"GIT_SSH_COMMAND": shlex.join(["ssh", *options]), "GIT_SSH_VARIANT": "ssh"}

    def _stand_in_for_passwd(self) -> None:
        """OpenSSH will not start under a uid with no passwd entry, which is what Fleet's pod imposes."""
        uid, gid = os.getuid(), os.getgid()
        try:
            pwd.getpwuid(uid)
        except KeyError:
            self.variables |= {
                "LD_PRELOAD": "libnss_wrapper.so",
                "NSS_WRAPPER_PASSWD": self._file(f"fleetns:x:{uid}:{gid}::/nonexistent:/bin/sh".encode()),
                "NSS_WRAPPER_GROUP": self._file(f"fleetns:x:{gid}:".encode()),
            }

    def _file(self, content: bytes) -> str:
        """A file that only this user can read."""
        file = self._cleanup.enter_context(tempfile.NamedTemporaryFile(dir=self._scratch))  # noqa: SIM115
        file.write(content + b"\n")
        file.flush()
        return file.name


def _text(value: bytes) -> bytes:
    """A Secret made from a file keeps the editor's byte-order mark, line ends and last newline."""
    return value.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip(b"\n")
