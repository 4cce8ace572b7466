"""ssh's ProxyCommand: `python -I tunnel.py HOST PORT` joins its input and output to a host, by a proxy.

The proxy's URL comes in the environment, since it may hold a password. This imports nothing of fleetns.
"""

import base64
import os
import re
import select
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

PROXY_VARIABLE = "FLEETNS_TUNNEL_PROXY"
_CHUNK = 1 << 16


def trusting(authorities: bytes) -> ssl.SSLContext:
    """These and the machine's. As for git and Fleet, any of them ends a chain, however plainly it is made."""
    context = ssl.create_default_context()
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_TRUSTED_FIRST
    if authorities.strip():
        context.load_verify_locations(cadata=authorities.decode("ascii", "ignore"))
    return context


def basic_login(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


def _through_socks(proxy: SplitResult, host: str, port: int) -> socket.socket:
    import socks  # type: ignore[import-untyped]

    login = [unquote(each or "") or None for each in (proxy.username, proxy.password)]
    version = socks.SOCKS4 if proxy.scheme.startswith("socks4") else socks.SOCKS5
    connection: socket.socket = socks.create_connection(
        (host, port), None, None, version, proxy.hostname, proxy.port, True, *login
    )
    return connection


def _through_http(proxy: SplitResult, host: str, port: int) -> socket.socket:
    connection = socket.create_connection((proxy.hostname, proxy.port or 0))
    if proxy.scheme == "https":
        context = trusting(Path(os.environ.get("GIT_PROXY_SSL_CAINFO", os.devnull)).read_bytes())
        connection = context.wrap_socket(connection, server_hostname=proxy.hostname)
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.username:
        request += (
            f"Proxy-Authorization: {basic_login(unquote(proxy.username), unquote(proxy.password or ''))}\r\n"
        )
    connection.sendall(f"{request}\r\n".encode())
    head = b""
    # A byte at a time: what follows is the SSH server's.
    while not head.endswith(b"\r\n\r\n") and len(head) < _CHUNK and (byte := connection.recv(1)):
        head += byte
    if not (status := re.match(rb"HTTP/1\.\d (\d{3})", head)):
        raise OSError("it does not answer in HTTP, and may want https://")
    if status[1] != b"200":
        raise OSError(f"it answered CONNECT to port {port} with {status[1].decode()}")
    return connection


def _relay(connection: socket.socket) -> None:
    """On one thread, as TLS requires. Its records may wait unseen by select, or hold no data."""
    data = b"yet to be tried"
    while True:
        if sys.stdin in select.select([sys.stdin, connection], [], [], 0 if data else None)[0]:
            if not (sent := os.read(0, _CHUNK)):
                return
            connection.setblocking(True)
            connection.sendall(sent)
        connection.setblocking(False)
        data = b""
        with suppress(BlockingIOError, ssl.SSLWantReadError):
            if not (data := connection.recv(_CHUNK)):
                return
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    url = urlsplit(os.environ[PROXY_VARIABLE])
    through = _through_socks if url.scheme.startswith("socks") else _through_http
    try:
        _relay(through(url, sys.argv[1], int(sys.argv[2])))
    except OSError as error:
        sys.exit(f"proxy tunnel failed: {error}")
