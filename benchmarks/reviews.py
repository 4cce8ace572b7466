"""The shield's webhook, called as the API server calls it, beside a server that only says yes.

The caller and that server are processes of their own, so that neither waits for the benchmark's threads.
"""

import json
import multiprocessing
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle

from benchmarks.wire import PATIENCE, connect, read_message

PER_SECOND = 100
_YES = b'{"response":{"allowed":true}}'
_processes = multiprocessing.get_context("spawn")


def review_of(namespace, user):
    """The bytes of the review of an update that would delete all but one label."""
    old = {"apiVersion": "v1", "kind": "Namespace", **namespace}
    new = {**old, "metadata": {**old["metadata"], "labels": {"example.com/team": "another"}}}
    request = {"uid": old["metadata"]["uid"], "operation": "UPDATE", "userInfo": {"username": user}}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    body = json.dumps(review | {"request": request | {"oldObject": old, "object": new}})
    return f"POST /shield HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


@contextmanager
def reviewing(port, certificates, reviews):
    """Yields the calls to the webhook and to its peer, filled when the block ends: (due at, seconds)."""
    ours, theirs = [], []
    authority = certificates.authority.cert_pem.bytes().decode()
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        _start(stack, _say_yes, listener, certificates.directory)
        here, there = _processes.Pipe()
        _start(stack, _call_both, port, listener.getsockname()[1], authority, reviews, there)
        there.close()
        here.recv()
        yield ours, theirs
        here.send("stop")
        ours[:], theirs[:] = here.recv()


def _start(stack, work, *arguments):
    process = _processes.Process(target=work, args=arguments, daemon=True)
    process.start()
    stack.callback(process.join, PATIENCE)
    stack.callback(process.kill)


def _say_yes(listener, directory):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(directory / "tls.crt", directory / "tls.key")
    plain, _ = listener.accept()
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError), tls.wrap_socket(plain, server_side=True).makefile("rwb") as stream:
        while read_message(stream)[0]:
            stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(_YES), _YES))
            stream.flush()


def _call_both(port, peer_port, authority, reviews, pipe):
    tls, stop = ssl.create_default_context(cadata=authority), threading.Event()
    ours, theirs = (connect(tls, each).makefile("rwb") for each in (port, peer_port))
    start = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        calls = [
            pool.submit(_call, ours, reviews, b'"patch"', start, stop),
            pool.submit(_call, theirs, reviews, _YES, start + 0.5 / PER_SECOND, stop),
        ]
        pipe.send("calling")
        with suppress(EOFError):
            pipe.recv()
        stop.set()
        pipe.send([each.result() for each in calls])


def _call(stream, reviews, expected, due, stop):
    """Each call is timed from when it was due. Otherwise a stall would count once, however long."""
    calls = []
    for review in cycle(reviews):
        if stop.wait(due - time.monotonic()):
            break
        stream.write(review)
        stream.flush()
        status, body = read_message(stream)
        calls.append((due, time.monotonic() - due))
        assert expected in body, (status, body)
        due += 1 / PER_SECOND
    return calls
