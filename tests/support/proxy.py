"""A proxy on loopback in front of the real API server, which misbehaves on request."""

import json
import re
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import urllib3

_HOP_BY_HOP = {"connection", "content-length", "host", "transfer-encoding"}


class Drop(Enum):
    REQUEST = "the server never hears of it"
    ANSWER = "the server acts on it, and the client never learns that"
    AT_GATEWAY = "the server acts on it, and the client is told that the gateway timed out"


class Refusal(NamedTuple):
    status: int
    retry_after: int | None = None
    text: str = "refused by the proxy\n"


@dataclass
class Exchange:
    method: str
    target: str
    at: float = field(default_factory=time.monotonic)
    status: int | None = None
    """The real server's. For a watch that ended in an error event, that event's code."""
    headers: dict = field(default_factory=dict, repr=False)
    """Those for the server, by lower-case name. `meddle` may change them."""
    answer_headers: list = field(default_factory=list, repr=False)
    """Those for the client, as pairs. `answered` may change them."""

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return {name: values[0] for name, values in parse_qs(urlsplit(self.target).query).items()}

    @property
    def is_watch(self):
        return "watch" in self.query

    @property
    def writes_namespace(self):
        return self.method == "PATCH" and self.path.count("/") == 4 and "dryRun" not in self.query

    def backdate(self):
        """Makes a watch ask for history that a server which has been restarted no longer has."""
        self.target = re.sub(r"resourceVersion=\d+", "resourceVersion=1", self.target)


@dataclass(eq=False)
class _Watch:
    upstream: urllib3.BaseHTTPResponse
    muted: bool = False
    ends_cleanly: bool = False


class Proxy(ThreadingHTTPServer):
    """Plain HTTP towards the client, unless given `tls`. These attributes may be changed while it runs:

    `meddle`: gives a Drop, a Refusal or None for an Exchange, and may block to stall it.
    `answered`: is called with the Exchange after the server has answered and before the client hears.
    """

    request_queue_size = 128

    def __init__(self, plane, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
            self.url = self.url.replace("http", "https")
        self.plane = plane
        self.pool = urllib3.PoolManager(ca_certs=str(plane.ca_file), maxsize=64, retries=False)
        self.meddle = self.answered = lambda exchange: None
        self.exchanges = []
        self.watches = set()

    def server_bind(self):
        self.socket.bind(self.server_address)  # Without the base class's look-up of its own name.
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}"

    def handle_error(self, request, client_address):
        # Either end is killed on purpose, and the other then sees its connection close.
        if not isinstance(sys.exception(), OSError | urllib3.exceptions.HTTPError):
            super().handle_error(request, client_address)

    def kubeconfig(self, original, path):
        """Writes a kubeconfig with the credentials of `original` that leads here."""
        config = json.loads(original.read_text())
        config["clusters"][0]["cluster"] = {"server": self.url}
        path.write_text(json.dumps(config))
        return path

    def mute_watches(self):
        """The watches that are open stay open, and report nothing more."""
        for watch in list(self.watches):
            watch.muted = True

    def end_watches(self, *, cleanly):
        for watch in list(self.watches):
            watch.ends_cleanly = cleanly
            with suppress(OSError, ValueError, RuntimeError):  # It has just ended by itself.
                watch.upstream.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        proxy, exchange = self.server, Exchange(self.command, self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        exchange.headers = {name.lower(): value for name, value in _end_to_end(self.headers)}
        proxy.exchanges.append(exchange)
        fault = proxy.meddle(exchange)
        if isinstance(fault, Refusal):
            wait = [] if fault.retry_after is None else [("Retry-After", fault.retry_after)]
            return self._answer(fault.status, wait, fault.text.encode())
        if fault is Drop.REQUEST:
            return self._hang_up()
        url = proxy.plane.url + exchange.target
        upstream = proxy.pool.urlopen(
            self.command, url, body=body, headers=exchange.headers, preload_content=False
        )
        exchange.status = upstream.status
        if exchange.is_watch and upstream.status == 200:
            return self._hang_up(upstream) if fault else self._relay(exchange, upstream)
        content = upstream.read(decode_content=False)
        exchange.answer_headers = _end_to_end(upstream.headers)
        proxy.answered(exchange)
        if fault is Drop.ANSWER:
            return self._hang_up()
        if fault is Drop.AT_GATEWAY:
            return self._answer(504, [], b"the proxy gave up\n")
        return self._answer(upstream.status, exchange.answer_headers, content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def _answer(self, status, headers, content):
        self._begin(status, [*headers, ("Content-Length", len(content))])
        self.wfile.write(content)

    def _begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def _hang_up(self, upstream=None):
        self.close_connection = True
        if upstream:
            upstream.close()

    def _relay(self, exchange, upstream):
        watch = _Watch(upstream)
        self.server.watches.add(watch)
        try:
            self._begin(200, [*_end_to_end(upstream.headers), ("Transfer-Encoding", "chunked")])
            # After `end_watches`, the TLS socket gives ciphertext, which is no JSON.
            with suppress(urllib3.exceptions.HTTPError, UnicodeDecodeError, json.JSONDecodeError):
                for line in upstream:
                    if (event := json.loads(line))["type"] == "ERROR":
                        exchange.status = event["object"]["code"]
                    if not watch.muted:
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
                watch.ends_cleanly = not watch.muted or watch.ends_cleanly
            if watch.ends_cleanly:
                self.wfile.write(b"0\r\n\r\n")
            elif watch.muted:
                self.rfile.read()  # A dead connection does not announce its end.
        finally:
            self.server.watches.discard(watch)
            self._hang_up(upstream)

    def log_message(self, *args):
        pass


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]


@contextmanager
def serve_proxy(plane, tls=None):
    with Proxy(plane, tls) as proxy:
        thread = threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            thread.join()
            proxy.end_watches(cleanly=False)
            proxy.pool.clear()
