"""What a long-running command sets up for its process, and the library never does: log, heap, signals."""

import json
import logging
import os
import signal
import threading
from datetime import UTC, datetime

import click

from fleetns._model.text import printable

_M_ARENA_MAX = -8

log_format_option = click.option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", help="How log lines are written."
)


def log_to_stderr(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if log_format == "json" else _TextLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("fleetns").setLevel(logging.INFO)


def use_one_heap() -> None:
    """glibc would give the threads heaps of their own, each of which stays as large as it has ever been."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def stop_on_signals() -> threading.Event:
    """An event that SIGTERM and SIGINT set."""
    stop = threading.Event()
    # A handler runs on the main thread, which sleeps on if the kernel has handed the signal to another.
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.signal(signal.SIGINT, lambda *_: None)

    def relay() -> None:
        os.read(signalled, 1)
        stop.set()

    threading.Thread(target=relay, name="fleetns signals", daemon=True).start()
    return stop


def _time_of(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class _TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{_time_of(record)} {record.levelname:7} {printable(super().format(record))}"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time_of(record),
            "level": record.levelname.lower(),
            "message": super().format(record),
        }
        return json.dumps({**getattr(record, "fields", {}), **line})
