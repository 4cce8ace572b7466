"""As much HTTP as the API server speaks to a webhook: one POST at a time, of a stated length.

Anyone may connect, so nothing is read before it has been allowed for. aiohttp reads ahead, and a hundred
callers who never finish their headers make it hold 200 MiB.
"""

import re
import ssl
import time
from contextlib import suppress
from http import HTTPStatus

from fleetns._admission.shield import PATH

ARRIVAL_SECONDS = 2
MAX_HEAD = 16 * 1024
# Longer than the API server keeps an idle connection, so that none is closed under a new review.
_IDLE_SECONDS = 120
_CHUNK = 16 * 1024

_POST = re.compile(rb"POST %b[? ]" % PATH.encode())
_LENGTH = re.compile(rb"^content-length:[ \t]*([0-9]{1,18})[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)


class RefusedError(Exception):
    def __init__(self, cause: str, status: int, text: str) -> None:
        super().__init__(text)
        self.cause, self.status = cause, status


class Caller:
    """Each method raises `OSError` once the caller has gone."""

    def __init__(self, connection: ssl.SSLSocket) -> None:
        self._connection = connection
        self._received = bytearray()
        self._deadline = 0.0

    def await_request(self) -> int:
        """Returns the length of its body."""
        self._connection.settimeout(_IDLE_SECONDS)
        self._received += self._connection.recv(_CHUNK)
        self._deadline = time.monotonic() + ARRIVAL_SECONDS
        while (end := self._received.find(b"\r\n\r\n", 0, MAX_HEAD)) < 0:
            if len(self._received) >= MAX_HEAD:
                raise RefusedError("oversized", 431, f"the headers are above the limit of {MAX_HEAD:,} bytes")
            self._received += self._receive()
        head = self._take(end + 4)
        if not _POST.match(head):
            raise RefusedError("malformed", 404, f"there is only POST {PATH}")
        if not (length := _LENGTH.search(head)):
            raise RefusedError("malformed", 411, "a review needs a Content-Length")
        return int(length[1])

    def read_body(self, length: int) -> bytes:
        while len(self._received) < length:
            self._received += self._receive()
        return self._take(length)

    def answer(self, body: bytes, *, is_last: bool, status: int = 200) -> None:
        head = [
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}",
            f"Content-Type: {'application/json' if status == 200 else 'text/plain'}",
            f"Content-Length: {len(body)}",
            f"Connection: {'close' if is_last else 'keep-alive'}",
        ]
        self._connection.settimeout(ARRIVAL_SECONDS)
        self._connection.sendall("\r\n".join([*head, "", ""]).encode() + body)

    def refuse(self, refusal: RefusedError) -> None:
        self._received.clear()
        self.answer(f"{refusal}\n".encode(), is_last=True, status=refusal.status)
        # Closing on unread data would reset the connection, and the answer could be lost.
        with suppress(RefusedError):
            while True:
                self._receive()

    def _take(self, length: int) -> bytes:
        taken, self._received = bytes(self._received[:length]), self._received[length:]
        return taken

    def _receive(self) -> bytes:
        if (left := self._deadline - time.monotonic()) > 0:
            self._connection.settimeout(left)
            with suppress(TimeoutError):
                if data := self._connection.recv(_CHUNK):
                    return data
                raise ConnectionResetError
        raise RefusedError("slow", 408, f"the review took more than {ARRIVAL_SECONDS} s to arrive")
