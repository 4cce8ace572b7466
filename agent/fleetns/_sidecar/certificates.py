"""The webhook's serving certificate, read again whenever its files change."""

import logging
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fleetns._model.certificates import certificates_in, expiry
from fleetns._model.problems import usage

_log = logging.getLogger("fleetns")


class Loaded(NamedTuple):
    context: ssl.SSLContext
    expires_at: float


class ServingCertificate:
    def __init__(self, directory: Path) -> None:
        """Raises `FleetnsError` if there is none to begin with."""
        self._files = directory / "tls.crt", directory / "tls.key"
        self._stamps = self._stamp()
        self._lock = threading.Lock()
        self._warned_of: float | None = None
        try:
            self._loaded = self._load()
        except (OSError, ValueError) as error:
            remedy = "Give --shield-certs a directory with tls.crt and its unencrypted tls.key, as PEM."
            raise usage(self._explain(error), remedy) from error

    def current(self) -> Loaded:
        """Files that cannot be used, as between the writing of one and the other, leave the last in force."""
        with self._lock:
            if (stamps := self._stamp()) != self._stamps:
                self._stamps = stamps
                try:
                    self._loaded = self._load()
                    _log.info("the shield has read its new certificate")
                except (OSError, ValueError) as error:
                    _log.warning("%s; the last one stays in use", self._explain(error))
            if self._warned_of != (end := self._loaded.expires_at) and end < time.time():
                self._warned_of, day = end, time.strftime("%Y-%m-%d", time.gmtime(end))
                _log.warning("the shield's certificate expired on %s, so nothing is shielded. Renew it.", day)
            return self._loaded

    def _load(self) -> Loaded:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self._files, password="")  # With none, OpenSSL would ask the terminal.
        chain = certificates_in(self._files[0].read_bytes())
        return Loaded(context, min(map(expiry, chain)).timestamp())

    def _stamp(self) -> list[tuple[int, int, int]]:
        stamps = []
        for file in self._files:
            with suppress(OSError):
                status = file.stat()
                stamps.append((status.st_ino, status.st_ctime_ns, status.st_size))
        return stamps

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError) and not isinstance(error, ssl.SSLError):
            cause = str(error.strerror)
        else:
            cause = "tls.crt and tls.key are not a certificate and its key"
        return f"cannot use the shield's certificate in {self._files[0].parent}: {cause}"
