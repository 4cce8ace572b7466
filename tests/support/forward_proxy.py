"""A company's proxy, on loopback. Whatever host it is asked for, it connects to that port of 127.0.0.1."""

import base64
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

ELSEWHERE = "127.1"
"""Loopback to the resolver, so a client that bypasses the proxy stays here. To NO_PROXY, a name."""


class ForwardProxy(ThreadingTCPServer):
    """`ports` has the port of each connection that it passed on. `meanwhile` is called before it answers."""

    daemon_threads = True

    def __init__(self, scheme, login, tls):
        super().__init__(("127.0.0.1", 0), _Socks if scheme == "socks5" else _Http)
        self.url = f"{scheme}://127.0.0.1:{self.server_address[1]}"
        self.login, self.ports, self.meanwhile = login, [], lambda: None
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class _Handler(BaseRequestHandler):
    def handle(self):
        self.server.meanwhile()
        with suppress(OSError, EOFError):  # Clients refuse its certificate on purpose.
            self.converse()

    def read(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.request.recv(size - len(data))):
                raise EOFError
            data += more
        return data

    def relay(self, port, *, answer=b"", request=b""):
        with socket.create_connection(("127.0.0.1", port)) as server:
            self.server.ports.append(port)
            self.request.sendall(answer)
            server.sendall(request)
            other = {server: self.request, self.request: server}
            while True:
                is_decrypted = isinstance(self.request, ssl.SSLSocket) and self.request.pending()
                for end in [self.request] if is_decrypted else select.select(list(other), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other[end].sendall(data)


class _Http(_Handler):
    def converse(self):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += self.read(1)
        method, target, _ = head.decode().split(" ", 2)
        login = self.server.login
        if login and base64.b64encode(":".join(login).encode()) not in head:
            demand = 'Proxy-Authenticate: Basic realm="proxy"\r\nConnection: close\r\nContent-Length: 0'
            self.request.sendall(f"HTTP/1.1 407 Proxy Authentication Required\r\n{demand}\r\n\r\n".encode())
        elif method == "CONNECT":
            self.relay(urlsplit(f"//{target}").port, answer=b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            url = urlsplit(target)
            request = head.replace(f"http://{url.netloc}".encode(), b"", 1).removesuffix(b"\r\n")
            self.relay(url.port, request=request + b"Connection: close\r\n\r\n")


class _Socks(_Handler):
    def converse(self):
        self.read(self.read(2)[1])
        self.request.sendall(b"\5\2" if self.server.login else b"\5\0")
        if self.server.login:
            login = self.read(self.read(2)[1]).decode(), self.read(self.read(1)[0]).decode()
            self.request.sendall(bytes([1, login != self.server.login]))
        self.read(4 if self.read(4)[3] == 1 else self.read(1)[0])
        self.relay(int.from_bytes(self.read(2)), answer=b"\5\0\0\1" + bytes(6))


@contextmanager
def serve_forward_proxy(scheme="http", login=None, tls=None):
    with ForwardProxy(scheme, login, tls) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
