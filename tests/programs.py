"""Real Valkey and HAProxy processes on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
from pathlib import Path

from support import eventually, free_address

HAPROXY_CONFIG = Path(__file__).parents[1] / "deploy/haproxy/haproxy.cfg"


class _Program:
    def __init__(self, address, command, environment=None):
        self.address, self._command, self._environment = address, command, environment or {}
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.DEVNULL, env=os.environ | self._environment
        )
        eventually(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, f"{self._command[0]} did not start"
        host, port = self.address.split(":")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0


class Valkey(_Program):
    """Configured as docs/operations/scaling.md says."""

    def __init__(self, folder, *options):
        address = free_address()
        self.url, self.folder = f"valkey://{address}/0", folder
        command = ["valkey-server", "--bind", "127.0.0.1", "--port", address.split(":")[1]]
        command += ["--dir", folder, "--save", "", "--appendonly", "yes", "--appendfsync", "always"]
        super().__init__(address, [*command, *options])


class Haproxy(_Program):
    """Runs the shipped configuration, unless given another."""

    def __init__(self, servers, config=HAPROXY_CONFIG, **settings):
        address = free_address()
        environment = {f"LINKPILOT_SERVER_{n}": each for n, each in enumerate(servers, 1)}
        environment |= {"LINKPILOT_PROXY_LISTEN": address, **settings}
        super().__init__(address, ["haproxy", "-db", "-f", config], environment)
