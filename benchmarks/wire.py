"""Clients that take as little CPU as they can, since they share the cores with what is measured."""

import json
import re
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection
from urllib.parse import urlencode, urlsplit

NAMESPACES = "/api/v1/namespaces"
CONNECTIONS = 16
PATIENCE = 600
_NAME = re.compile(rb'"name":"([^"]+)"')


class Wire:
    """Speaks to a control plane with the credentials of its kubeconfig, as fleetns and kubectl do."""

    def __init__(self, plane):
        self._plane = plane
        self._port = urlsplit(plane.url).port
        self._tls = ssl.create_default_context(cafile=plane.ca_file)
        self._bearer = "Bearer " + json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]

    def request(self, manifest, manager, user=None):
        """The bytes of a forced server-side apply."""
        body = json.dumps(manifest)
        query = urlencode({"fieldManager": manager, "force": "true"})
        head = [
            f"PATCH {NAMESPACES}/{manifest['metadata']['name']}?{query} HTTP/1.1",
            f"Host: 127.0.0.1:{self._port}",
            f"Authorization: {self._bearer}",
            "Content-Type: application/apply-patch+yaml",
            f"Content-Length: {len(body)}",
            *([f"Impersonate-User: {user}"] if user else []),
        ]
        return "\r\n".join([*head, "", body]).encode()

    @contextmanager
    def sender(self, requests):
        """Connects, and gives a function that sends the requests over the kept-alive connections."""
        waiting = iter(requests)

        def drain(stream):
            for request in waiting:
                stream.write(request)
                stream.flush()
                status, _ = read_message(stream)
                assert status.startswith(b"HTTP/1.1 20"), status

        with ExitStack() as stack:
            connections = [
                stack.enter_context(connect(self._tls, self._port)) for _ in requests[:CONNECTIONS]
            ]
            streams = [stack.enter_context(each.makefile("rwb")) for each in connections]
            spread = stack.enter_context(ThreadPoolExecutor(CONNECTIONS)).map if len(streams) > 1 else map
            yield lambda: list(spread(drain, streams))

    def send(self, requests):
        with self.sender(requests) as send:
            send()

    def time_until(self, action, names, key, value):
        """Seconds from calling `action` until a watch, opened before, shows the label on every namespace."""
        missing, label, arrived = {name.encode() for name in names}, f'"{key}":"{value}"'.encode(), []

        def follow(events):
            with suppress(OSError, HTTPException):
                for event in events:
                    if label in event:
                        missing.discard(_NAME.search(event)[1])
                    if not missing:
                        arrived.append(time.perf_counter())
                        return

        with self._watch() as events:
            follower = threading.Thread(target=follow, args=(events,), daemon=True)
            follower.start()
            time.sleep(0.05)  # The server has answered, but may still be setting the watch up.
            start = time.perf_counter()
            action()
            follower.join(PATIENCE)
        assert arrived, f"the watch never showed {key}={value} on {len(missing)} namespaces"
        return arrived[0] - start

    @contextmanager
    def _watch(self):
        version = self._plane.request("GET", f"{NAMESPACES}?limit=1").body["metadata"]["resourceVersion"]
        connection = HTTPSConnection("127.0.0.1", self._port)
        connection.sock = tls = connect(self._tls, self._port)
        try:
            path = f"{NAMESPACES}?watch=1&resourceVersion={version}"
            connection.request("GET", path, headers={"Authorization": self._bearer})
            events = connection.getresponse()
            assert events.status == 200, events.read()
            yield events
        finally:
            with suppress(OSError):
                tls.shutdown(socket.SHUT_RDWR)  # Frees a reader that is still waiting.
            connection.close()


def connect(tls, port):
    plain = socket.create_connection(("127.0.0.1", port))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls.wrap_socket(plain, server_hostname="127.0.0.1")


def read_message(stream):
    """Its first line and body. `http.client` would spend a measurable share of the time on its headers."""
    first, length, body = stream.readline(), None, b""
    while header := stream.readline().strip():
        if header.startswith(b"Content-Length:"):
            length = int(header.partition(b":")[2])
    if length is not None or not first:
        return first, stream.read(length)
    while size := int(stream.readline(), 16):
        body += stream.read(size + 2)[:-2]
    stream.readline()
    return first, body
