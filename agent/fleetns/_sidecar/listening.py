"""The sockets of `--listen` and `--shield-listen`."""

import re
import socket

from fleetns._model.problems import usage


def bind(flag: str, address: str) -> socket.socket:
    """With no host it takes both IPv4 and IPv6, since a pod may have only one of them."""
    parts = re.fullmatch(r"(?:\[(.+)\]|([^:]*)):([0-9]{1,5})", address)
    if not parts or int(parts[3]) > 65535:
        raise usage(f"{flag} {address!r} is not HOST:PORT", "Write it like 127.0.0.1:8090 or [::]:8090.")
    host = parts[1] or parts[2]
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if parts[1] or both else socket.AF_INET
    try:
        return socket.create_server((host, int(parts[3])), family=family, dualstack_ipv6=both)
    except OSError as error:
        remedy = f"Give {flag} another address."
        raise usage(f"cannot listen on {address}: {error.strerror}", remedy) from error
