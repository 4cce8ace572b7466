"""The only way out for Fleet's programs: a proxy that leads `kubernetes.default` to the API server."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Tunnel(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.apiserver = ("127.0.0.1", urlsplit(plane.url).port)
        self.refused = []


class _Handler(StreamRequestHandler):
    def handle(self):
        request = self.rfile.readline().decode()
        while self.rfile.readline().strip():
            pass
        if not request.startswith("CONNECT kubernetes.default:443 "):
            self.server.refused.append(request)
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with suppress(ConnectionError), socket.create_connection(self.server.apiserver) as apiserver:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(self.connection, apiserver)


def relay(one, other):
    """Copies between two sockets until either closes."""
    other_end = {one: other, other: one}
    while True:
        for end in select.select(list(other_end), [], [])[0]:
            if not (data := end.recv(65536)):
                return
            other_end[end].sendall(data)


@contextmanager
def serve_tunnel(plane):
    with Tunnel(plane) as tunnel:
        threading.Thread(target=tunnel.serve_forever, daemon=True).start()
        try:
            yield tunnel
        finally:
            tunnel.shutdown()
