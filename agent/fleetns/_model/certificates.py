"""What can be told of PEM certificates with no library."""

import re
from base64 import b64decode
from datetime import UTC, datetime

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----(.*?)-----END", re.DOTALL)
# In DER, the validity is the first pair of times. `ssl` tells it only of a certificate that it has verified.
_VALIDITY = re.compile(rb"(?:\x17\x0d\d{12}|\x18\x0f\d{14})Z(?:\x17\x0d(\d{12})|\x18\x0f(\d{14}))Z")


def certificates_in(pem: bytes) -> set[bytes]:
    """As DER. Raises `ValueError` if one is malformed."""
    return {b64decode(each) for each in _PEM.findall(pem)}


def expiry(certificate: bytes) -> datetime:
    validity = _VALIDITY.search(certificate)
    if not validity:
        raise ValueError("no validity")
    short, full = validity.groups()
    digits = full or (b"20" if short < b"50" else b"19") + short
    return datetime.strptime(digits.decode(), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
