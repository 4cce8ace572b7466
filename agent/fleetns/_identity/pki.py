"""Keys, requests and certificates as PEM. The only part that needs the extra `identity`."""

from datetime import datetime
from typing import NamedTuple

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

try:
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
except ImportError as error:
    raise FleetnsError(
        Problem(
            message="certificates need the package cryptography, which is not installed",
            remedy="Install fleetns with its extra `identity`, or use its image.",
            reason=Reason.MISSING_EXTRA,
        )
    ) from error


class PrivateKey:
    """A fresh private key, for one certificate of one user."""

    def __init__(self, user: str) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, user)])

    def pem(self) -> bytes:
        return self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())

    def request(self) -> bytes:
        draft = x509.CertificateSigningRequestBuilder().subject_name(self._subject)
        return draft.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)

    def expiry_of(self, certificate: bytes) -> datetime | None:
        """None unless the certificate is for this key and exactly this user."""
        try:
            issued = x509.load_pem_x509_certificate(certificate)
            ours = issued.public_key() == self._key.public_key() and issued.subject == self._subject
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            return None
        return issued.not_valid_after_utc if ours else None


class Request(NamedTuple):
    subject: tuple[tuple[str, str | bytes], ...]
    """Pairs such as `("CN", "fleetns")`."""
    has_attributes: bool
    """Alternative names and every other extension travel as attributes."""
    well_signed: bool


def read_request(pem: bytes) -> Request | None:
    """None unless the text is one request and nothing else: the signer might read another part."""
    try:
        request = x509.load_pem_x509_csr(pem)
        if b"".join(pem.split()) != b"".join(request.public_bytes(Encoding.PEM).split()):
            return None
        subject = tuple((part.rfc4514_attribute_name, part.value) for part in request.subject)
        return Request(subject, len(request.attributes) > 0, request.is_signature_valid)
    except Exception:  # Anyone may have written it, and the parser's errors share no base class.
        return None
