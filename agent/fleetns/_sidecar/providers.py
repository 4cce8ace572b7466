"""What each git host sends for a push, and how it proves who it is."""

import base64
import hashlib
import hmac
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

Headers = Mapping[str, str]
"""With lower-case names."""
Secret = Mapping[str, bytes]
Proof = Callable[[Headers, bytes, Secret], bool]


@dataclass(frozen=True, slots=True)
class Provider:
    is_push: Callable[[Headers], bool]
    """Whether a request is this provider's, and may be a push."""
    urls: tuple[str, ...]
    """Where the payload has the repository's URLs, as paths for `texts`."""
    refs: Callable[[object], Iterator[str]]
    proof: Proof
    is_push_payload: Callable[[object], bool] = lambda _: True
    signs_decoded_form: bool = False
    """Of a form-encoded body, Gitea signs the JSON inside. GitHub signs the form."""


def values(document: object, path: str) -> list[object]:
    """What a dotted path leads to, where `*` is each item of a list. Any other shape gives nothing."""
    found = [document]
    for step in path.split("."):
        if step == "*":
            found = [item for value in found if isinstance(value, list) for item in value]
        else:
            found = [value[step] for value in found if isinstance(value, dict) and step in value]
    return found


def texts(document: object, *paths: str) -> Iterator[str]:
    return (value for path in paths for value in values(document, path) if isinstance(value, str) and value)


def _bitbucket_refs(payload: object) -> Iterator[str]:
    # A deleted ref has only `old`.
    for state in values(payload, "push.changes.*.new") + values(payload, "push.changes.*.old"):
        kind = "heads" if "branch" in texts(state, "type") else "tags"
        yield from (f"refs/{kind}/{name}" for name in texts(state, "name"))


def _spellings(secret: Secret, key: str) -> list[bytes]:
    """A Secret made with `echo` or from a file ends in a newline, which the provider may not have kept."""
    value = secret.get(key, b"")
    return [value, value.rstrip(b"\r\n")] if value.strip() else []


def _is_one_of(presented: str, expected: list[bytes]) -> bool:
    # Digests have one length, so not even the secret's length shows in the time taken.
    digest = hashlib.sha256(presented.encode(errors="surrogatepass")).digest()
    return any(hmac.compare_digest(digest, hashlib.sha256(value).digest()) for value in expected)


def _signature(header: str, key: str, prefix: str = "") -> Proof:
    def proof(headers: Headers, body: bytes, secret: Secret) -> bool:
        signatures = [
            prefix + hmac.new(value, body, "sha256").hexdigest() for value in _spellings(secret, key)
        ]
        return _is_one_of(headers.get(header, ""), [signature.encode() for signature in signatures])

    return proof


def _token(header: str, key: str) -> Proof:
    return lambda headers, _, secret: _is_one_of(headers.get(header, ""), _spellings(secret, key))


def _bitbucket_proof(headers: Headers, _: bytes, secret: Secret) -> bool:
    # Bitbucket writes UUIDs now in braces and now without.
    uuids = [uuid for value in _spellings(secret, "bitbucket") if (uuid := value.strip(b"{}"))]
    return _is_one_of(headers.get("x-hook-uuid", "").strip("{}"), uuids)


def _azure_proof(headers: Headers, _: bytes, secret: Secret) -> bool:
    scheme, _space, credentials = headers.get("authorization", "").partition(" ")
    expected = [
        base64.b64encode(user + b":" + password)
        for user in _spellings(secret, "azure-username")
        for password in _spellings(secret, "azure-password")
    ]
    return scheme.lower() == "basic" and _is_one_of(credentials, expected)


_GITHUB_URLS = ("repository.html_url", "repository.clone_url", "repository.ssh_url")

# The first that fits counts. Gogs leads because Gitea and Forgejo send GitHub's headers as well as its.
PROVIDERS = (
    Provider(  # Gogs, Gitea and Forgejo
        is_push=lambda headers: headers.get("x-gogs-event") == "push",
        urls=_GITHUB_URLS,
        refs=lambda payload: texts(payload, "ref"),
        proof=_signature("x-gogs-signature", "gogs"),
        signs_decoded_form=True,
    ),
    Provider(  # GitHub
        is_push=lambda headers: headers.get("x-github-event") == "push",
        urls=_GITHUB_URLS,
        refs=lambda payload: texts(payload, "ref"),
        proof=_signature("x-hub-signature-256", "github", "sha256="),
    ),
    Provider(  # GitLab
        is_push=lambda headers: headers.get("x-gitlab-event") in ("Push Hook", "Tag Push Hook"),
        urls=("project.web_url", "project.git_http_url", "project.git_ssh_url"),
        refs=lambda payload: texts(payload, "ref"),
        proof=_token("x-gitlab-token", "gitlab"),
    ),
    Provider(  # Bitbucket Cloud
        is_push=lambda headers: headers.get("x-event-key") == "repo:push",
        urls=("repository.links.html.href",),
        refs=_bitbucket_refs,
        proof=_bitbucket_proof,
    ),
    Provider(  # Bitbucket Server
        is_push=lambda headers: headers.get("x-event-key") == "repo:refs_changed",
        urls=("repository.links.clone.*.href",),
        refs=lambda payload: texts(payload, "changes.*.refId", "changes.*.ref.id"),
        proof=_signature("x-hub-signature", "bitbucket-server", "sha256="),
    ),
    Provider(  # Azure DevOps
        is_push=lambda headers: "x-vss-activityid" in headers or "x-vss-subscriptionid" in headers,
        is_push_payload=lambda payload: "git.push" in texts(payload, "eventType"),
        urls=("resource.repository.remoteUrl", "resource.repository.sshUrl"),
        refs=lambda payload: texts(payload, "resource.refUpdates.*.name"),
        proof=_azure_proof,
    ),
)
