"""Exchanges a GitHub App's private key for an installation token."""

import base64
import http.client
import json
import ssl
import time
import urllib.error
import urllib.request

from fleetns._git.access import Access
from fleetns._git.failures import Cause, FetchError
from fleetns._git.urls import Address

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
    api = api_url(address)
    request = urllib.request.Request(
        f"{api}/app/installations/{installation.decode()}/access_tokens",
        method="POST",
        headers={"Accept": "application/vnd.github+json", "User-Agent": "fleetns"},
    )
    request.add_unredirected_header("Authorization", f"Bearer {_signed_claims(app, key)}")
    try:
        with urllib.request.urlopen(request, timeout=timeout, context=_tls(access)) as response:
            return str(json.loads(response.read(1 << 20))["token"]).encode()
    except urllib.error.HTTPError as error:
        error.close()
        remedy = _CHECK_THE_SECRET if error.code < 500 else Cause.UNREACHABLE.remedy
        raise FetchError(f"{api} gave the GitHub App no token (HTTP {error.code})", remedy) from None
    except OSError as error:
        raise FetchError(f"{api} cannot be reached ({error})", "Check the network, and caBundle.") from None
    except (http.client.HTTPException, ValueError, LookupError, TypeError, RecursionError):
        raise FetchError(f"{api} did not answer as GitHub does", "Check the URL.") from None


def api_url(address: Address) -> str:
    hosted_by_github = address.host == "github.com" or address.host.endswith(".ghe.com")
    return f"https://api.{address.host}" if hosted_by_github else f"{address.origin}/api/v3"


def _tls(access: Access) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_TRUSTED_FIRST  # As git and Fleet.
    if access.ca_bundle:
        context.load_verify_locations(cadata=access.ca_bundle.decode("ascii", "ignore"))
    if access.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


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
