"""Plain-JSON requests over the Kubernetes client's connection pool.

The client's typed API classes would cost a second and 22 MB to import, and would hide `Warning` headers.
"""

import base64
import json
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

import urllib3
from kubernetes.client import ApiClient

from fleetns._kube.proofs import Proofs, discrepancy
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.text import network_fault, printable
from fleetns._model.version import __version__

Json = dict[str, Any]

JSON = "application/json"
APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

CONCURRENCY = 16
_READ_SECONDS = 15
_TIMEOUT = urllib3.Timeout(connect=5, read=_READ_SECONDS)
_SERVER_SECONDS = _READ_SECONDS - 1
GIVE_UP_FIRST = {"timeout": f"{_SERVER_SECONDS}s"}
"""With this parameter, a request that hangs in the server gets an answer, and is not taken for an outage."""
UNCHECKED_FIELDS = {"fieldValidation": "Ignore"}
"""Spares the server a second parse of the body, in search of unknown fields."""
_ATTEMPTS = 5
_LONGEST_WAIT = 30
_CREDENTIAL_SECONDS = 1.0
_PAGE_SIZE = 500
# Parsed, a page takes several times its size. It should have the first size, and is cut off at the second.
_PAGE_BYTES = 2**20
_MOST_PAGE_BYTES = 4 * 2**20
_LONGEST_REMARK = 300
_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_WEBHOOKS = "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"
_WEBHOOK_ANSWER = re.compile(r'webhook "([^"]+)"(?: denied|: failed to call webhook: an error on the server)')
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff-\uffff]")
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)
_WARNING = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')


class ApiError(FleetnsError):
    """A request that failed. `status` is 0 when no answer came."""

    def __init__(
        self, status: int, message: str, remedy: str = "", reason: Reason = Reason.API_ERROR
    ) -> None:
        super().__init__(Problem(message=message, remedy=remedy, reason=reason))
        self.status = status
        self.message = message

    @property
    def denies_impersonation(self) -> bool:
        """In the API server's words, or in those of Rancher's proxy."""
        return self.status == 403 and bool(re.search("(cannot|not allowed to) impersonate", self.message))

    @property
    def webhook(self) -> str:
        """The admission webhook that denied the request, or answered it with an error. Nothing was stored."""
        return found[1] if (found := _WEBHOOK_ANSWER.search(self.message)) else ""


class LostReplyError(ApiError):
    """A request that failed after a try which the server may have acted on. The rest is the last try's."""

    def __init__(self, last: ApiError) -> None:
        super().__init__(last.status, last.message, last.problems[0].remedy, Reason(last.problems[0].reason))


class Reply(NamedTuple):
    body: Json
    warnings: tuple[str, ...]
    date: str = ""
    """The `Date` header: the server's clock."""


class Kube:
    """One API server. Safe to share between threads."""

    def __init__(
        self,
        api: ApiClient,
        reload: Callable[[], ApiClient] | None = None,
        may_write: Callable[[], bool] = lambda: True,
    ) -> None:
        """`reload` reads the credentials afresh, for when the server stops accepting them."""
        self._api = api
        self._reload = reload
        self._reloading = threading.Lock()
        self._last_route: tuple[ApiClient | None, Any, str] = None, None, ""
        self._last_headers: tuple[ApiClient | None, float, dict[str, str]] = None, 0.0, {}
        self._proofs = api, Proofs(self._review)
        self.may_write = may_write
        """Asked before each attempt at a write, so that a deposed leader stops at once."""

    @property
    def configuration(self) -> Any:
        """The client's `Configuration`: host, certificate authority and credentials."""
        return self._api.configuration

    @property
    def host(self) -> str:
        return str(self.configuration.host).rstrip("/")

    @property
    def concurrency(self) -> int:
        """How many requests to have under way at once."""
        return min(CONCURRENCY, self.configuration.connection_pool_maxsize or 1)

    @property
    def own_account(self) -> str | None:
        """The name of the service account whose token this is, if it is one."""
        try:
            claims = self._headers(None)["authorization"].split(".")[1]
            subject = json.loads(base64.urlsafe_b64decode(claims + "=="))["sub"]
            return str(subject.split(":")[3]) if subject.startswith("system:serviceaccount:") else None
        except (LookupError, ValueError, TypeError, AttributeError):
            return None

    def switch(self, api: ApiClient) -> None:
        """Use other credentials from now on. Requests under way finish on their old connections."""
        self._api = api

    def close(self) -> None:
        self._last_route = None, None, ""
        self._api.rest_client.pool_manager.clear()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        as_user: str | None = None,
        fenced: bool = True,
    ) -> Reply:
        """Raises `ApiError`. `fenced=False` is for the writes that come before or decide leadership.

        Nothing is sent `as_user` without proof that impersonation works: see `Proofs`.
        """
        headers = {"accept": accept, "content-type": content_type}
        payload = None if body is None else _encode(body)
        fenced, lost = fenced and method != "GET", list[int]()
        try:
            response = self._send(method, path, params, headers, payload, as_user, fenced, lost.append)
        except ApiError as error:
            if lost and method != "GET" and path != _WHO_AM_I:
                raise LostReplyError(error) from error
            raise
        warnings = _WARNING.findall(response.headers.get("Warning", ""))
        texts = tuple(re.sub(r"\\(.)", r"\1", warning) for warning in warnings)
        return Reply(self._decode(response.data), texts, response.headers.get("Date", ""))

    def prove(self, user: str) -> None:
        """Raises `ApiError` unless a request as this very user has just arrived as that user."""
        self._proven(user, own=True)

    def get(self, path: str) -> Json | None:
        try:
            return self.request("GET", path).body
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def pages(
        self, path: str, params: Mapping[str, str] | None = None, *, metadata_only: bool = False
    ) -> Iterator[Json]:
        """A list, a page at a time, so that only what the caller keeps of it stays in memory.

        The server counts objects and not bytes, so the larger they turn out to be, the fewer are asked for.
        """
        accept = _metadata_as("PartialObjectMetadataList") if metadata_only else JSON
        query = dict(params or {})
        longest = limit = int(query.get("limit", _PAGE_SIZE))
        while True:
            query["limit"] = str(limit)
            data = self._read(path, query, accept, _MOST_PAGE_BYTES if limit > 1 else None)
            if limit > 1 and len(data) == _MOST_PAGE_BYTES:
                limit = max(1, limit // 8)
                continue
            page = self._decode(data)
            if "items" not in page:
                raise self._foreign_answer()
            page["items"] = page["items"] or []
            limit = min(longest, max(1, limit * _PAGE_BYTES // len(data)))
            query["continue"] = page["metadata"].get("continue", "")
            yield page
            if not query["continue"]:
                return

    def open_stream(
        self, path: str, params: Mapping[str, str], *, silence: float, metadata_only: bool = False
    ) -> urllib3.BaseHTTPResponse:
        """An unread response, whose reads fail after `silence` seconds without data."""
        headers = {"accept": _metadata_as("PartialObjectMetadata") if metadata_only else JSON}
        return self._send("GET", path, params, headers, None, None, False, lambda _: None, silence)

    def _read(self, path: str, params: Mapping[str, str], accept: str, most: int | None) -> bytes:
        headers = {"accept": accept}
        response = self._send("GET", path, params, headers, None, None, False, lambda _: None, _READ_SECONDS)
        try:
            return response.read(most)
        except (urllib3.exceptions.HTTPError, OSError) as cause:
            raise self.unreachable(cause) from cause
        finally:
            response.close()  # If it was read to its end, the connection is back in the pool by now.
            response.release_conn()

    def _send(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        headers: Mapping[str, str],
        payload: bytes | None,
        as_user: str | None,
        fenced: bool,
        lost: Callable[[int], None],
        silence: float | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """`lost` is told of each attempt that may have been acted on without our hearing so."""
        target = f"{path}?{urlencode(params)}" if params else path
        attempt = 0
        while True:
            attempt, started = attempt + 1, time.monotonic()
            api = self._proven(as_user) if as_user and path != _WHO_AM_I else self._api
            if fenced and not self.may_write():
                raise ApiError(0, "this replica is no longer the leader", reason=Reason.NOT_LEADER)
            try:
                pool, prefix = self._route(api)
                response: urllib3.BaseHTTPResponse = pool.urlopen(
                    method,
                    prefix + target,
                    body=payload,
                    headers={**self._headers(as_user), **headers},
                    timeout=_TIMEOUT if silence is None else urllib3.Timeout(connect=5, read=silence),
                    preload_content=silence is None,
                    retries=False,
                    redirect=False,
                )
                if response.status < 300:
                    return response
                error = self._refusal(response)
            except (urllib3.exceptions.HTTPError, OSError, ValueError) as cause:
                if not isinstance(cause, urllib3.exceptions.ConnectTimeoutError):  # Or a refused connection.
                    lost(attempt)
                if isinstance(cause, urllib3.exceptions.ProtocolError):
                    # A server that gives up may hang up instead of answering.
                    if params and "timeout" in params and time.monotonic() - started >= _SERVER_SECONDS:
                        raise _given_up(f"the API server gave up after {_SERVER_SECONDS} s") from cause
                    if attempt == 1:  # It may have closed a pooled connection. Every write is safe to repeat.
                        continue
                raise self.unreachable(cause) from cause
            if response.status >= 500 and not error.webhook:
                lost(attempt)
            if response.status == 401 and attempt == 1 and self._reloaded(api):
                continue
            wait = response.headers.get("Retry-After", "1" if response.status == 429 else "")
            if attempt == _ATTEMPTS or not wait.isdecimal() or int(wait) > _LONGEST_WAIT:
                raise error
            time.sleep(int(wait))

    def _proven(self, user: str, *, own: bool = False) -> ApiClient:
        """The credentials that the proof holds for. Others may take another way through a proxy."""
        while True:
            with self._reloading:
                if self._proofs[0] is not self._api:
                    self._proofs = self._api, Proofs(self._review)
                api, proofs = self._proofs
            proofs.require(user, own=own)
            if api is self._api:
                return api

    def _review(self, user: str) -> None:
        question = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        try:
            status = self.request("POST", _WHO_AM_I, question, as_user=user, fenced=False).body.get("status")
        except ApiError as error:
            may_pass = error.status in (0, 401, 429) or error.status >= 500
            if may_pass or error.denies_impersonation:
                raise
            raise ApiError(
                403,
                f"cannot prove that impersonation works, so nothing is sent as {user}: {error.message}",
                "Let it create selfsubjectreviews, as the role system:basic-user does, "
                "and let any proxy in front of the API server pass that request on.",
                Reason.NOT_IMPERSONATED,
            ) from error
        if fault := discrepancy(user, status.get("userInfo", {}) if isinstance(status, dict) else {}):
            raise ApiError(
                403,
                f"impersonation does not work through {self.host}, so nothing is sent as {user}: {fault}",
                "A proxy drops or changes the Impersonate-User header, as Rancher's does for its local "
                "cluster. Use a kubeconfig that reaches the API server directly.",
                Reason.NOT_IMPERSONATED,
            )

    def _route(self, api: ApiClient) -> tuple[urllib3.HTTPConnectionPool | urllib3.PoolManager, str]:
        """Going straight to the host's pool spares each request two parses of its URL."""
        route = self._last_route
        if route[0] is not api:
            manager, address = api.rest_client.pool_manager, urllib3.util.parse_url(self.host)
            if address.scheme == "https":
                route = api, manager.connection_from_url(self.host), address.path or ""
            else:  # A proxy needs the whole URL of a plain request.
                route = api, manager, self.host
            self._last_route = route
        return route[1:]

    def _headers(self, as_user: str | None) -> dict[str, str]:
        headers = self._own_headers()
        if as_user:
            # Groups that the caller's client impersonates must not add to the account's rights.
            headers = {name: value for name, value in headers.items() if not name.startswith("impersonate-")}
            headers["impersonate-user"] = as_user
        return headers

    def _own_headers(self) -> dict[str, str]:
        """The client's refresh hook is slow, and may run a plugin, so it is not asked for each request."""
        with self._reloading:
            api, (asked, at, headers) = self._api, self._last_headers
            if asked is not api or time.monotonic() - at > _CREDENTIAL_SECONDS:
                headers = {name.lower(): value for name, value in api.default_headers.items()}
                headers["user-agent"] = f"fleetns/{__version__}"
                for credential in api.configuration.auth_settings().values():
                    if credential["value"]:
                        headers[credential["key"].lower()] = credential["value"].strip()
                self._last_headers = api, time.monotonic(), headers
            return headers

    def _reloaded(self, rejected: ApiClient) -> bool:
        with self._reloading:
            if self._reload and self._api is rejected:
                try:
                    fresh = self._reload()
                except FleetnsError:
                    return False
                # A kubeconfig whose current context has moved must not move us to another cluster.
                if fresh.configuration.host == rejected.configuration.host:
                    self._api = fresh
            return self._api is not rejected

    def _decode(self, data: bytes) -> Json:
        try:
            body = json.loads(data)
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise self._foreign_answer()
        return body

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        try:
            message = str(json.loads(response.data)["message"])
        except (ValueError, LookupError, TypeError):
            message = f"{self.host} answered {response.status} {response.reason}{self._remark(response.data)}"
        if response.status == 401:
            remedy = "Log in again, or pass --kubeconfig or --context."
            return ApiError(401, f"{self.host} does not accept our credentials", remedy, Reason.UNAUTHORIZED)
        if response.status == 403:
            remedy = "Grant that right to the identity that runs fleetns."
            if 'User "system:anonymous"' in message:
                remedy = "The kubeconfig has no credentials for this context: check its user."
            return ApiError(403, message, remedy, Reason.FORBIDDEN)
        return _given_up(message) if response.status == 504 else ApiError(response.status, message)

    def _remark(self, body: bytes) -> str:
        """What a proxy says in place of a Status, unless that is a web page. It may quote the request."""
        text = " ".join(body[: _LONGEST_REMARK * 100].decode(errors="replace").split())
        if token := self._own_headers().get("authorization", "").rpartition(" ")[2]:
            text = text.replace(token, "***")
        return f": {printable(text[:_LONGEST_REMARK])}" if text and not text.startswith("<") else ""

    def _foreign_answer(self) -> ApiError:
        message = f"{self.host} does not answer like a Kubernetes API server"
        return ApiError(0, message, "Check the server's address in the kubeconfig.", Reason.UNREACHABLE)

    def unreachable(self, cause: Exception) -> ApiError:
        if isinstance(rejection := next(iter(cause.args), None), ssl.SSLCertVerificationError):
            return ApiError(
                0,
                f"cannot reach the API server at {self.host}, whose certificate is not trusted: "
                f"{rejection.verify_message}",
                "Check the kubeconfig's certificate-authority and server, and this machine's clock.",
                Reason.UNREACHABLE,
            )
        # A ValueError quotes the header that it objects to, which may be the token.
        detail = "the credentials are malformed" if type(cause) is ValueError else cause.__cause__ or cause
        return ApiError(
            0,
            f"cannot reach the API server at {self.host}: {network_fault(detail)}",
            "Check that it is up, and that the kubeconfig and the context name the right cluster.",
            Reason.UNREACHABLE,
        )


def _given_up(message: str) -> ApiError:
    return ApiError(504, message, f"If that lasts, look for a webhook that does not answer: {_WEBHOOKS}")


def _encode(body: object) -> bytes:
    """An apply is parsed as YAML, which takes no surrogate pairs and no raw control or line characters."""
    return _NOT_FOR_YAML.sub(_escaped, _COMPACT.encode(body)).encode()


def _escaped(character: re.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"


def _metadata_as(kind: str) -> str:
    return f"{JSON};as={kind};g=meta.k8s.io;v=v1"
