"""Whether a certificate request is to be approved. Pure."""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

from fleetns._identity.pki import read_request
from fleetns._identity.terms import LABEL_KEY, LABEL_VALUE, LONGEST_LIFETIME, SIGNER, Terms

_USAGES = {"client auth", "digital signature", "key encipherment"}
_LONGEST_QUOTE = 200


class Verdict(NamedTuple):
    approved: bool
    reason: str
    message: str


def judge(request: Mapping[str, Any], terms: Terms) -> Verdict | None:
    """None, meaning no opinion, for a CertificateSigningRequest that is not ours or is already decided."""
    if request["metadata"].get("labels", {}).get(LABEL_KEY) != LABEL_VALUE:
        return None
    if conditions_of(request).keys() & {"Approved", "Denied", "Failed"}:
        return None
    spec = request["spec"]
    approval = Verdict(True, "AsExpected", f"{terms.username} may become the user {terms.user}")
    return _judge_requester(spec, terms) or _judge_use(spec) or _judge_content(spec, terms) or approval


def conditions_of(request: Mapping[str, Any]) -> dict[str, Mapping[str, str]]:
    return {condition["type"]: condition for condition in request.get("status", {}).get("conditions", ())}


def _judge_requester(spec: Mapping[str, Any], terms: Terms) -> Verdict | None:
    if (username := spec.get("username", "")) != terms.username:
        return _deny("WrongRequester", f"the requester is {_quote(username)}, not {terms.username}")
    if (groups := set(spec.get("groups", ()))) != terms.groups:
        return _deny("WrongGroups", f"the groups {_quote(sorted(groups))} are not the account's own")
    return None


def _judge_use(spec: Mapping[str, Any]) -> Verdict | None:
    if (signer := spec["signerName"]) != SIGNER:
        return _deny("WrongSigner", f"the signer is {_quote(signer)}, not {SIGNER}")
    if not {"client auth"} <= (usages := set(spec.get("usages", ()))) <= _USAGES:
        expected = "client auth, with at most digital signature and key encipherment"
        return _deny("WrongUsages", f"the usages are {_quote(sorted(usages))}, not {expected}")
    # With no lifetime given, the signer grants its longest.
    if not 0 < spec.get("expirationSeconds", 0) <= LONGEST_LIFETIME:
        return _deny("WrongLifetime", f"expirationSeconds must be set, and at most {LONGEST_LIFETIME}")
    return None


def _judge_content(spec: Mapping[str, Any], terms: Terms) -> Verdict | None:
    content = read_request(base64.b64decode(spec["request"]))
    if content is None:
        return _deny("Unparsable", "the request is not exactly one PEM certificate request")
    if not content.well_signed:
        return _deny("BadSignature", "the request does not carry a valid signature by its own key")
    if ("CN", terms.username) in content.subject:
        return _deny("OwnName", "the requester asks for its own name, which would outlast its token")
    if content.subject != (("CN", terms.user),):
        subject = ", ".join(f"{name}={value!s}" for name, value in content.subject)
        return _deny("WrongSubject", f"the subject is {_quote(subject)}, not exactly CN={terms.user}")
    if content.has_attributes:
        return _deny("Extensions", "the request has alternative names, other extensions or attributes")
    return None


def _deny(reason: str, message: str) -> Verdict:
    return Verdict(False, reason, message)


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
