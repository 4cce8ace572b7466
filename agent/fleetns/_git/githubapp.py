"""Exchanges a GitHub App's private key for an installation token."""

import base64
import json
import ssl
import time
from typing import TYPE_CHECKING

from fleetns._git.access import Access
from fleetns._git.failures import Cause, FetchError
from fleetns._git.proxies import Proxy, proxy_authorities, proxy_for
from fleetns._git.tunnel import basic_login, trusting
from fleetns._git.urls import Address, parse
from fleetns._model.text import network_fault

if TYPE_CHECKING:
    import urllib3

KEYS = ("github_app_id", "github_app_installation_id", "github_app_private_key")
TOKEN_REUSE = 50 * 60
"""Seconds. GitHub's tokens last an hour."""

_CHECK_THE_SECRET = f"Check {', '.join(KEYS)} in the Secret, and this machine's clock."


def installation_token(access: Access, address: Address, timeout: float) -> bytes:
    app, installation, key = (access.secret[name].strip() for name in KEYS)
    if address.scheme != "https":
        raise FetchError("a GitHub App needs an https:// URL", "Use the repository's HTTPS URL.")
    if not installation.isdigit():
        raise FetchError("the Secret's github_app_installation_id is not a number", _CHECK_THE_SECRET)
    import urllib3  # Late: it takes a while, and most commands need none of it.

    api = api_url(address)
    proxy = proxy_for(parse(api) or address)
    url = f"{api}/app/installations/{installation.decode()}/access_tokens"
    headers = {"Accept": "application/vnd.github+json", "User-Agent": "fleetns"}
    headers["Authorization"] = f"Bearer {_signed_claims(app, key)}"
    try:
        with _pool(access, proxy) as pool:
            response = pool.request(
                "POST", url, headers=headers, timeout=timeout, retries=False, preload_content=False
            )
            with response:
                if response.status < 300:
                    return str(json.loads(response.read(1 << 20))["token"]).encode()
    except (urllib3.exceptions.HTTPError, OSError) as error:
        message = f"{api} cannot be reached ({network_fault(error)})"
        failure = FetchError(message, "Check the network, and caBundle.")
        raise proxy.blame(failure) if proxy else failure from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise FetchError(f"{api} did not answer as GitHub does", "Check the URL.") from None
    remedy = _CHECK_THE_SECRET if response.status < 500 else Cause.UNREACHABLE.remedy
    raise FetchError(f"{api} gave the GitHub App no token (HTTP {response.status})", remedy)


def api_url(address: Address) -> str:
    hosted_by_github = address.host == "github.com" or address.host.endswith(".ghe.com")
    return f"https://api.{address.host}" if hosted_by_github else f"{address.origin}/api/v3"


def _pool(access: Access, proxy: Proxy | None) -> "urllib3.PoolManager":
    import urllib3
    from urllib3.contrib.socks import SOCKSProxyManager

    context = trusting((access.ca_bundle or b"") + b"\n" + proxy_authorities())
    if access.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if proxy is None:
        return urllib3.PoolManager(ssl_context=context)
    at = proxy.address
    if at.scheme.startswith("socks"):
        return SOCKSProxyManager(proxy.anonymous_url, at.user or None, at.password, ssl_context=context)
    login = {"Proxy-Authorization": basic_login(at.user, at.password or "")} if at.user else {}
    return urllib3.ProxyManager(
        at.origin, proxy_headers=login, proxy_ssl_context=trusting(proxy_authorities()), ssl_context=context
    )


def _signed_claims(app: bytes, pem: bytes) -> str:
    try:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import padding, rsa
    except ImportError:
        raise FetchError(
            "a GitHub App needs the package cryptography", "Install fleetns[identity]."
        ) from None
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise FetchError(
            "the Secret's github_app_private_key is not an RSA private key",
            "Use the .pem file as GitHub issued it.",
        )
    # Backdated against clock drift; GitHub refuses an expiry more than ten minutes ahead.
    now = int(time.time())
    claims = {"iat": now - 60, "exp": now + 300, "iss": app.decode(errors="replace")}
    signed = b".".join(
        _encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "typ": "JWT"}, claims)
    )
    return (signed + b"." + _encode(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
