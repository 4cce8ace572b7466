"""The agent's threads."""

import logging
import threading
import time
from collections.abc import Callable

_log = logging.getLogger("fleetns")


class Threads:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.died: list[str] = []
        """Threads that died of a bug. Only a restart brings them back."""
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception:
                if not self.stop.is_set():
                    _log.exception("the %s thread has died", name)
                    self.died.append(name)

        thread = threading.Thread(target=guarded, name=f"fleetns {name}", daemon=True)
        with self._lock:
            thread.start()
            self._threads = [*(each for each in self._threads if each.is_alive()), thread]
        return thread

    def join(self, seconds: float) -> None:
        """A thread that is stuck in a request is left to end by its timeout."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
