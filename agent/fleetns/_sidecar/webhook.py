"""Reads a git host's webhook. A payload is only ever a hint that a fetch is worth making."""

import binascii
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from urllib.parse import unquote

from fleetns._git.urls import parse
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._sidecar.providers import PROVIDERS, Provider, texts

MAX_BODY = 4 << 20
"""Bytes: room for a push that lists tens of thousands of changed files."""

# A body is parsed before its sender is known, and tiny JSON values take thirty times their size in memory.
_MAX_VALUES = 200_000
_MAX_URLS = 8
_MAX_URL_LENGTH = 2048
_SSH_HOSTS = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
}


@dataclass(frozen=True, slots=True)
class Push:
    repositories: frozenset[str]
    refs: frozenset[str]
    _provider: Provider = field(repr=False)
    _headers: Mapping[str, str] = field(repr=False)
    _signed: bytes = field(repr=False)
    _verdicts: dict[frozenset[tuple[str, bytes]], bool] = field(
        default_factory=dict, repr=False, compare=False
    )

    def concerns(self, url: str, branch: str, revision: str) -> bool:
        """Whether this push could have moved what a repo with these settings follows."""
        if _repository(url) not in self.repositories:
            return False
        name = revision or branch
        if name in ("", "HEAD"):
            return True
        places = ("", "refs/heads/", "refs/tags/", "refs/") if revision else ("", "refs/heads/")
        return any(place + name in self.refs for place in places)

    def is_authentic(self, secret: Mapping[str, bytes]) -> bool:
        """Whether the sender knows this provider's entry in a Secret with Fleet's keys."""
        # Many repos share one Secret, and each check hashes the whole body.
        key = frozenset(secret.items())
        if key not in self._verdicts:
            self._verdicts[key] = self._provider.proof(self._headers, self._signed, secret)
        return self._verdicts[key]


def parse_push(headers: Mapping[str, str], body: bytes) -> Push | None:
    """None for a ping, another event or an unknown sender."""
    headers = {name.lower(): value for name, value in headers.items()}
    if not (provider := next((each for each in PROVIDERS if each.is_push(headers)), None)):
        return None
    text = _json_in(body)
    payload = _decode(text)
    if not provider.is_push_payload(payload):
        return None
    repositories = frozenset(
        filter(None, map(_repository, islice(texts(payload, *provider.urls), _MAX_URLS)))
    )
    if not repositories:
        raise _malformed("names no repository")
    if not (refs := frozenset(provider.refs(payload))):
        raise _malformed("names no branch or tag")
    return Push(repositories, refs, provider, headers, text if provider.signs_decoded_form else body)


def _json_in(body: bytes) -> bytes:
    if len(body) > MAX_BODY:
        raise _malformed(f"is larger than the limit of {MAX_BODY:,} bytes")
    # GitHub and Gitea can send the JSON as a form's one field.
    if body.startswith(b"payload="):
        # Quoted-printable is the same code with "=" for "%", and urllib can take 700 MiB to decode 4 MiB.
        return binascii.a2b_qp(body.removeprefix(b"payload=").translate(bytes.maketrans(b"+%", b" =")))
    return body


def _decode(body: bytes) -> object:
    if sum(map(body.count, b",[{")) > _MAX_VALUES:
        raise _malformed(f"has more than the limit of {_MAX_VALUES:,} values")
    try:
        payload = json.loads(body.decode(errors="replace"))
    except RecursionError:
        raise _malformed("is nested too deeply") from None
    except ValueError:
        raise _malformed("is not JSON") from None
    if not isinstance(payload, dict):
        raise _malformed("is not a JSON object")
    return payload


def _repository(url: str) -> str | None:
    """What all spellings of one repository's URL share: no scheme, user, port, case or `.git`."""
    return _normalized(url) if len(url) <= _MAX_URL_LENGTH else None


@lru_cache(maxsize=1024)  # Each delivery is held against the URL of every repo.
def _normalized(url: str) -> str | None:
    if url.startswith("file://"):
        return url.rstrip("/")
    if not (address := parse(url.strip())):
        return None
    host = _SSH_HOSTS.get(address.host, address.host).removeprefix("www.")
    path = unquote(address.path).lower().strip("/").removesuffix(".git")
    if host in ("ssh.dev.azure.com", "vs-ssh.visualstudio.com"):
        host, path = "dev.azure.com", path.removeprefix("v3/")
    elif host.endswith(".visualstudio.com"):
        host, path = "dev.azure.com", f"{host.partition('.')[0]}/{path}"
    if host == "dev.azure.com":
        path = re.sub(r"^([^/]+)/defaultcollection/", r"\1/", path)
        # A repository named like its project may leave the project out.
        path = re.sub(r"^([^/]+)/_git/([^/]+)$", r"\1/\2/\2", path)
    return f"{host}/{path.replace('/_git/', '/')}"


def _malformed(what: str) -> FleetnsError:
    return FleetnsError(
        Problem(
            message=f"the webhook's payload {what}",
            remedy="Have the git host send its own push event, as JSON.",
            reason=Reason.MALFORMED_WEBHOOK,
        )
    )
