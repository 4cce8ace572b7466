"""Clients that trust the servers and proxies which kubectl trusts."""

import re
import ssl
from typing import Any
from urllib.parse import unquote

from kubernetes.client import ApiClient, Configuration
from urllib3.util import create_urllib3_context, make_headers, resolve_cert_reqs

from fleetns._kube.cutoff import subclass

# Level 1 admits RSA keys from 1,024 bits, as Go does. The list leaves out the weak ciphers that it would.
_CIPHERS = "@SECLEVEL=1:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:!SHA1"


def trusting_client(configuration: Configuration) -> ApiClient:
    if login := re.match(r"https?://([^/]+)@", configuration.proxy or ""):  # urllib3 would ignore it.
        configuration.proxy_headers = make_headers(proxy_basic_auth=unquote(login[1], "latin-1"))
    client = ApiClient(configuration)
    manager = client.rest_client.pool_manager
    pool = manager.pool_classes_by_scheme["https"]

    def connect(connection: Any) -> None:
        connection.ssl_context = _context(connection)
        if connection.proxy and connection.proxy.scheme == "https":
            connection.proxy_config = connection.proxy_config._replace(ssl_context=_context(connection))
        pool.ConnectionCls.connect(connection)

    trusting = subclass(pool, ConnectionCls=subclass(pool.ConnectionCls, connect=connect))
    manager.pool_classes_by_scheme = {**manager.pool_classes_by_scheme, "https": trusting}
    return client


def _context(connection: Any) -> ssl.SSLContext:
    """One for each handshake, since urllib3 loads the files into it, which no two threads may do at once."""
    context = create_urllib3_context(cert_reqs=resolve_cert_reqs(connection.cert_reqs), ciphers=_CIPHERS)
    # Any certificate of the kubeconfig ends a chain, and none needs what Python 3.13 has begun to demand.
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_TRUSTED_FIRST
    if connection.ca_certs or connection.ca_cert_data:  # urllib3 loads none for a proxy.
        context.load_verify_locations(connection.ca_certs, cadata=connection.ca_cert_data)
    else:
        context.load_default_certs()
    return context
