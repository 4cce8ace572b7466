"""Clients that trust the servers which kubectl trusts."""

import ssl
from typing import Any

from kubernetes.client import ApiClient, Configuration
from urllib3.util.ssl_ import create_urllib3_context, resolve_cert_reqs

from fleetns._kube.cutoff import subclass

# Level 1 admits RSA keys from 1,024 bits, as Go does. The list leaves out the weak ciphers that it would.
_CIPHERS = "@SECLEVEL=1:ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:!SHA1"


def trusting_client(configuration: Configuration) -> ApiClient:
    client = ApiClient(configuration)
    manager = client.rest_client.pool_manager
    pool = manager.pool_classes_by_scheme["https"]

    def connect(connection: Any) -> None:
        # One for each connection, since urllib3 loads the files into it, which no two threads may do at once.
        context = create_urllib3_context(cert_reqs=resolve_cert_reqs(connection.cert_reqs), ciphers=_CIPHERS)
        # Any certificate of the kubeconfig ends a chain, and none needs what Python 3.13 has begun to demand.
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_TRUSTED_FIRST
        if not (connection.ca_certs or connection.ca_cert_data):
            context.load_default_certs()
        connection.ssl_context = context
        pool.ConnectionCls.connect(connection)

    trusting = subclass(pool, ConnectionCls=subclass(pool.ConnectionCls, connect=connect))
    manager.pool_classes_by_scheme = {**manager.pool_classes_by_scheme, "https": trusting}
    return client
