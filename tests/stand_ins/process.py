"""`linkpilot bridge` as a user runs it."""

import json
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def bridge_process(*arguments):
    command = [sys.executable, "-m", "linkpilot.cli", "bridge", *arguments, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def ending(process):
    """The account that it printed, or None if it failed, and its messages."""
    printed, messages = process.communicate(timeout=60)
    assert "Traceback" not in messages
    return json.loads(printed) if process.returncode == 0 else None, messages
