"""Which proxy leads to a remote. The environment is read by Go's rules, as Fleet reads it."""

import ipaddress
import os
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from fleetns._git.failures import FetchError
from fleetns._git.urls import Address, parse

VARIABLES = ("http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
"""Those that git would go by."""

# Fleet does not read ALL_PROXY, but git does.
_NAMES = {
    "http": ("http_proxy", "all_proxy"),
    "https": ("https_proxy", "all_proxy"),
    "ssh": ("https_proxy", "http_proxy"),
}
_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----", re.ASCII)


class Proxy(NamedTuple):
    variable: str
    address: Address
    """Always with a port."""

    @property
    def origin(self) -> str:
        return self.address.origin

    @property
    def anonymous_url(self) -> str:
        """`socks5h` is for the proxy to look the host up, as Go has it do."""
        return self.origin.replace("socks5:", "socks5h:")

    @property
    def url(self) -> str:
        at = self.address
        login = f"{quote(at.user, safe='')}:{quote(at.password or '', safe='')}@" if at.user else ""
        return self.anonymous_url.replace("://", f"://{login}")

    def blame(self, error: FetchError) -> FetchError:
        """For a failure on the way to the remote. git does not say at which of the two it was."""
        (problem,) = error.problems
        remedy = (
            f"Check {self.variable} and its login, and that PROXY_CA_BUNDLE has the PEM text of any "
            "authority that the proxy needs; or list the host in NO_PROXY."
        )
        message = f"{problem.message}, by way of the proxy {self.origin}"
        return FetchError(message, f"{problem.remedy} {remedy}".strip(), error.cause)


def proxy_for(remote: Address) -> Proxy | None:
    for name in _NAMES[remote.scheme]:
        variable, value = _variable(name)
        # Fleet looks an SSH remote up without its port, as if it were one of the variable's scheme.
        usual = _PORTS[name.removesuffix("_proxy") if remote.scheme == "ssh" else remote.scheme]
        port = int(remote.port) if remote.port and remote.scheme != "ssh" else usual
        if value and not _is_direct(remote.host.strip("[]"), port):
            return Proxy(variable, _address(variable, value, remote))
    return None


def proxy_authorities() -> bytes:
    """As in Fleet they vouch for remotes too, whose certificates a proxy may replace."""
    return "\n".join(_CERTIFICATE.findall(os.environ.get("PROXY_CA_BUNDLE", ""))).encode()


def _variable(name: str) -> tuple[str, str]:
    name = name if os.environ.get(name) else name.upper()
    return name, os.environ.get(name, "").strip()


def _address(variable: str, value: str, remote: Address) -> Address:
    at = parse(value if "://" in value else f"http://{value}")
    if not at or at.scheme not in _PORTS or "@" in at.path or int(at.port or 0) >> 16:
        raise FetchError(
            f"{variable} is not the URL of an http, https or socks5 proxy",
            "Write it as http://host:port, and percent-encode any password in it.",
        )
    usual = 3128 if (remote.scheme, at.scheme) == ("ssh", "http") else _PORTS[at.scheme]
    return Address(at.scheme, at.host, at.port or str(usual), "", at.user, at.password)


def _is_direct(host: str, port: int) -> bool:
    entries = [entry.strip() for entry in _variable("no_proxy")[1].lower().split(",")]
    if "*" in entries or host == "localhost":
        return True
    # An entry for another port keeps its port, and so matches nothing.
    patterns = [re.sub(rf"^(?:\[(.*)\]|([^:]*)):{port}$", r"\1\2", entry) for entry in entries]
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        suffixes = (f".{pattern.removeprefix('*.').removeprefix('.')}" for pattern in patterns if pattern)
        return host in patterns or host.endswith(tuple(suffixes))
    for pattern in patterns:
        with suppress(ValueError):
            if address in ipaddress.ip_network(pattern, strict=False):
                return True
    return address.is_loopback
