"""Certificate chains as clusters really have them, which trustme is too careful to make."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.gitservers import private_pem


class Issued:
    """An authority, or with `address` a server's certificate. `bare` leaves out all optional extensions."""

    def __init__(self, name, issuer=None, *, address=None, bare=False, days=1, key=None):
        self.key, self.issuer = key or ec.generate_private_key(ec.SECP256R1()), issuer or self
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        now, public = datetime.now(UTC), self.key.public_key()
        builder = x509.CertificateBuilder(
            self.issuer.name,
            self.name,
            public,
            x509.random_serial_number(),
            now - timedelta(9),
            now + timedelta(days),
        )
        extensions = [x509.BasicConstraints(ca=not address, path_length=None)]
        if address:
            extensions.append(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]))
        if not bare:
            signs = not address
            extensions += [
                x509.KeyUsage(True, False, False, False, False, signs, signs, False, False),
                x509.SubjectKeyIdentifier.from_public_key(public),
                x509.AuthorityKeyIdentifier.from_issuer_public_key(self.issuer.key.public_key()),
            ]
        for extension in extensions:
            builder = builder.add_extension(extension, critical=extension is extensions[0] and not bare)
        self.pem = builder.sign(self.issuer.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def server(self, address="127.0.0.1", **options):
        return Issued("server", self, address=address, **options)

    def context(self, directory):
        """For a server that presents this certificate and its issuer's."""
        file = directory / "served.pem"
        file.write_bytes(private_pem(self.key) + self.pem + self.issuer.pem)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers("DEFAULT:@SECLEVEL=1")
        context.load_cert_chain(file)
        return context
