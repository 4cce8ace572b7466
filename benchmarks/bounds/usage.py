"""What a process and all that it has started use, which is what a container's limits count."""

import os
import re
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from tests.support.scene import COMMAND, environment

MEMORY_LIMIT = 192
SCRATCH_LIMIT = 1024
"""The chart's, in MiB."""

_INTERVAL = 0.1


class Usage:
    """Use it in a `with` block, during which it keeps the peaks. Shared pages count once."""

    def __init__(self, pid, scratch=None):
        self.mebibytes = self.scratch_mebibytes = self.processes = self.cpu_seconds = 0
        self._pid = pid
        self._scratch = scratch
        self._stop = threading.Event()
        self._sampler = threading.Thread(target=self._keep_sampling)

    def __enter__(self):
        self._cpu_before = cpu_seconds(self._pid)
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._sampler.join()
        self._sample()

    def _keep_sampling(self):
        while not self._stop.wait(_INTERVAL):
            self._sample()

    def _sample(self):
        family = _family(self._pid)
        self.processes = max(self.processes, len(family))
        self.mebibytes = max(self.mebibytes, sum(map(_proportional_mebibytes, family)))
        self.cpu_seconds = max(self.cpu_seconds, sum(map(cpu_seconds, family)) - self._cpu_before)
        if self._scratch:
            self.scratch_mebibytes = max(self.scratch_mebibytes, _disk_mebibytes(self._scratch))


def of_command(*arguments, meanwhile=lambda: None):
    """Runs the installed command to its end. Gives its exit code, its stderr and its `Usage`."""
    command = [COMMAND, *map(str, arguments)]
    with (
        TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=environment()) as run,
    ):
        with Usage(run.pid) as usage:
            meanwhile()
            os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)  # Its times can be read until it is reaped.
        errors.seek(0)
        return run.wait(), errors.read(), usage


def processes_in(directory):
    """Those that this one has started, with that working directory."""
    return [pid for pid in _family(os.getpid()) if Path(f"/proc/{pid}/cwd").resolve() == directory.resolve()]


def _read(path):
    """Empty for a process that has just ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(path).read_text()
    return ""


def _family(pid):
    children = defaultdict(list)
    for each in Path("/proc").glob("[0-9]*"):
        if stat := _stat(each.name):
            children[int(stat[1])].append(int(each.name))
    family = [pid]
    for member in family:
        family.extend(children[member])
    return family


def _stat(pid):
    """The fields that follow the name."""
    return _read(f"/proc/{pid}/stat").rpartition(")")[2].split()


def _proportional_mebibytes(pid):
    return (
        sum(map(int, re.findall(r"^Pss:\s*(\d+)", _read(f"/proc/{pid}/smaps_rollup"), re.MULTILINE))) / 1024
    )


def cpu_seconds(pid):
    """With those of the children that it has waited for."""
    return sum(map(int, _stat(pid)[11:15])) / os.sysconf("SC_CLK_TCK")


def _disk_mebibytes(directory):
    blocks = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):
                blocks += Path(parent, name).lstat().st_blocks
    return blocks / 2048
