"""py-spy's folded stacks, which speedscope and flame graph tools read. No profiled run is ever a sample."""

import signal
import subprocess

from tests.support.scene import environment

_RECORD = "py-spy", "record", "--format=raw", "--nonblocking", "--rate=200"


def of_command(path, command):
    path.unlink(missing_ok=True)
    done = subprocess.run(
        [*_RECORD, f"--output={path}", "--", *command], capture_output=True, text=True, env=environment()
    )
    assert path.exists(), done.stderr


def of_process(path, pid, action):
    path.unlink(missing_ok=True)
    command = [*_RECORD, f"--output={path}", f"--pid={pid}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
        try:
            assert spy.stdout.readline(), "py-spy could not attach"
            action()
        finally:
            spy.send_signal(signal.SIGINT)
            spy.communicate()
    assert path.exists(), "py-spy wrote no profile"
