"""The keys and certificates of one control plane."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_pki(directory: Path) -> None:
    """Writes `ca.crt`, `ca.key`, `server.crt`, `server.key` and `accounts.key`."""
    ca_key, server_key, _ = (_write_key(directory / f"{name}.key") for name in ("ca", "server", "accounts"))
    signs_certificates = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=True,
        crl_sign=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    names = [x509.IPAddress(ip_address("127.0.0.1")), *map(x509.DNSName, ("localhost", "kubernetes.default"))]
    certificates = {
        "ca": _draft("ca", ca_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(signs_certificates, critical=True),
        "server": _draft("server", server_key).add_extension(
            x509.SubjectAlternativeName(names), critical=False
        ),
    }
    authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
    for name, draft in certificates.items():
        signed = draft.add_extension(authority, critical=False).sign(ca_key, hashes.SHA256())
        (directory / f"{name}.crt").write_bytes(signed.public_bytes(serialization.Encoding.PEM))


def _write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    return key


def _draft(name: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=fleetns-testing-ca"),
        subject_name=x509.Name.from_rfc4514_string(f"CN=fleetns-testing-{name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(days=365),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
