"""A `linkpilot serve` child process, for commands and tests that need a server of their own."""

import json
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from linkpilot.api.errors import UnavailableError

_FREE_PORT = "127.0.0.1:0"
_DEFAULTS = {"--listen": _FREE_PORT, "--metrics": _FREE_PORT, "--state": "off"}


class ServerProcess:
    """Returns once it serves: on free loopback ports and with no state, unless told otherwise.

    It ignores this process's LINKPILOT_* variables, and stops when this process ends, however.
    """

    def __init__(self, *arguments: object, environment: Mapping[str, str] | None = None) -> None:
        command = [sys.executable, "-P", "-m", "linkpilot.cli", "serve", "--stop-with-stdin"]
        command += [str(argument) for argument in arguments]
        for flag, value in _DEFAULTS.items():
            command += [] if flag in command else [flag, value]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("LINKPILOT_")}
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent, which may still need the server
            env={**inherited, **(environment or {})},
        )
        self.log: deque[str] = deque(maxlen=1000)
        self._reader = threading.Thread(
            target=self.log.extend, args=(self.process.stderr,), daemon=True
        )
        try:
            serving = self._await_serving()
        except BaseException:
            self.kill()
            raise
        self.addresses: list[str] = serving["listen"]
        self.address = self.addresses[0]
        self.metrics_address: str = serving["metrics"]
        self.health_address: str = serving["health"]
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> int:
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self._reap()

    def kill(self) -> int:
        self.process.kill()
        return self._reap()

    def _reap(self) -> int:
        status = self.process.wait()
        if self._reader.is_alive():
            self._reader.join()
        for pipe in filter(None, (self.process.stdin, self.process.stderr)):
            pipe.close()
        return status

    def _await_serving(self) -> Any:
        for line in self.process.stderr or ():
            self.log.append(line)
            if '"event": "serving"' in line:
                return json.loads(line)
        last_words = self.log[-1].strip() if self.log else f"status {self.process.wait()}"
        raise UnavailableError(f"the server did not start: {last_words.removeprefix('error: ')}")
