"""Whether a certificate request is to be approved. Pure."""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

from fleetns._identity.grant import LABEL_KEY, LABEL_VALUE, LONGEST_LIFETIME, SIGNER, Grant, conditions_of
from fleetns._identity.pki import read_request
from fleetns._model.reasons import ApproverReason

_USAGES = {"client auth", "digital signature", "key encipherment"}
_LONGEST_QUOTE = 200


class Decision(NamedTuple):
    approved: bool
    reason: ApproverReason
    message: str


def decide(request: Mapping[str, Any], grant: Grant) -> Decision | None:
    """None, meaning no opinion, for a CertificateSigningRequest that is not ours or is already decided."""
    if request["metadata"].get("labels", {}).get(LABEL_KEY) != LABEL_VALUE:
        return None
    if conditions_of(request).keys() & {"Approved", "Denied", "Failed"}:
        return None
    spec = request["spec"]
    approval = Decision(
        True, ApproverReason.AS_EXPECTED, f"{grant.username} may become the user {grant.user}"
    )
    return _check_requester(spec, grant) or _check_use(spec) or _check_content(spec, grant) or approval


def _check_requester(spec: Mapping[str, Any], grant: Grant) -> Decision | None:
    if (username := spec.get("username", "")) != grant.username:
        return _deny(
            ApproverReason.WRONG_REQUESTER, f"the requester is {_quote(username)}, not {grant.username}"
        )
    if (groups := set(spec.get("groups", ()))) != grant.groups:
        return _deny(
            ApproverReason.WRONG_GROUPS, f"the groups {_quote(sorted(groups))} are not the account's own"
        )
    return None


def _check_use(spec: Mapping[str, Any]) -> Decision | None:
    if (signer := spec["signerName"]) != SIGNER:
        return _deny(ApproverReason.WRONG_SIGNER, f"the signer is {_quote(signer)}, not {SIGNER}")
    if not {"client auth"} <= (usages := set(spec.get("usages", ()))) <= _USAGES:
        expected = "client auth, with at most digital signature and key encipherment"
        return _deny(ApproverReason.WRONG_USAGES, f"the usages are {_quote(sorted(usages))}, not {expected}")
    # With no lifetime given, the signer grants its longest.
    if not 0 < spec.get("expirationSeconds", 0) <= LONGEST_LIFETIME:
        return _deny(
            ApproverReason.WRONG_LIFETIME, f"expirationSeconds must be set, and at most {LONGEST_LIFETIME}"
        )
    return None


def _check_content(spec: Mapping[str, Any], grant: Grant) -> Decision | None:
    content = read_request(base64.b64decode(spec["request"]))
    if content is None:
        return _deny(ApproverReason.UNPARSABLE, "the request is not exactly one PEM certificate request")
    if not content.well_signed:
        return _deny(
            ApproverReason.BAD_SIGNATURE, "the request does not carry a valid signature by its own key"
        )
    if ("CN", grant.username) in content.subject:
        return _deny(
            ApproverReason.OWN_NAME, "the requester asks for its own name, which would outlast its token"
        )
    if content.subject != (("CN", grant.user),):
        subject = ", ".join(f"{name}={value!s}" for name, value in content.subject)
        return _deny(
            ApproverReason.WRONG_SUBJECT, f"the subject is {_quote(subject)}, not exactly CN={grant.user}"
        )
    if content.has_attributes:
        return _deny(
            ApproverReason.EXTENSIONS, "the request has alternative names, other extensions or attributes"
        )
    return None


def _deny(reason: ApproverReason, message: str) -> Decision:
    return Decision(False, reason, message)


def _quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
