"""Reads the API server's audit log as it grows."""

import json
import threading
import time
from pathlib import Path
from typing import Any

POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}
_PATIENCE = 5


class AuditLog:
    """A client can have its answer before the server logs it, but never before the request is logged.

    So a reader is up to date once each request logged as received is also logged as answered.
    """

    def __init__(self, path: Path) -> None:
        path.touch()
        self._path = path
        self._offset = 0
        self._completed: list[dict[str, Any]] = []
        self._unanswered: set[str] = set()
        self._lock = threading.Lock()

    def events(self) -> list[dict[str, Any]]:
        with self._lock:
            self._read_on()
            awaited = set(self._unanswered)
            deadline = time.monotonic() + _PATIENCE
            while awaited & self._unanswered and time.monotonic() < deadline:
                time.sleep(0.005)
                self._read_on()
            self._unanswered -= awaited
            return list(self._completed)

    def server_stopped(self) -> None:
        """Forgets the requests that will get no answer now, and a line that was cut short."""
        with self._lock:
            self._read_on()
            self._unanswered.clear()
            self._path.write_bytes(b"")
            self._offset = 0

    def _read_on(self) -> None:
        with self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                self._note(json.loads(line))

    def _note(self, event: dict[str, Any]) -> None:
        if event["stage"] == "RequestReceived" and event["verb"] != "watch":
            self._unanswered.add(event["auditID"])
        else:
            self._unanswered.discard(event["auditID"])
        if event["stage"] == "ResponseComplete":
            self._completed.append(event)
