"""Kill a loaded server again and again, and audit what comes back."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from linkpilot.api import Client
from linkpilot.api.errors import UnavailableError
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.soak.callers import PROFILES, Administrator, Controller, acks_by_link
from linkpilot.cli.soak.watching import await_checkpoint

_CONTROLLERS = 8
_CHECKPOINT_EVERY_S = 0.02  # so that one is nearly always under way
_LOAD_S = (0.1, 0.6)


@dataclass
class Kills:
    kills: int = 0
    kills_mid_write: int = 0
    requests: int = 0
    requests_lost_and_resent: int = 0
    administrative_changes: int = 0
    unreadable_state: str | None = None
    lost_administrative_changes: int = 0
    miscounted_links: int = 0

    @property
    def passed(self) -> bool:
        faults = (self.unreadable_state, self.lost_administrative_changes, self.miscounted_links)
        return not any(faults)


class KillTrial:
    def __init__(self, folder: Path, seed: int) -> None:
        self.result = Kills()
        self._file = folder / "soak.db"
        self._random = random.Random(seed)
        self._controllers = [Controller(number) for number in range(_CONTROLLERS)]
        self._administrator = Administrator(seed)

    def run(self, kills: int, ends_s: float, advance: Callable[[float], None]) -> Kills:
        """Stops early at a fault, or once the monotonic clock reaches `ends_s`."""
        while True:
            try:
                server = ServerProcess(
                    "--state", self._file, "--checkpoint-every-s", _CHECKPOINT_EVERY_S
                )
            except UnavailableError as error:
                if not self.result.kills:
                    raise
                self.result.unreadable_state = str(error)
                return self.result
            with server:
                self._audit(server)
                if (
                    self.result.kills == kills
                    or time.monotonic() > ends_s
                    or not self.result.passed
                ):
                    return self.result
                self._load_and_kill(server)
            advance(1)

    def _audit(self, server: ServerProcess) -> None:
        result = self.result
        with Client(server.address, deadline_s=60) as client:
            if not result.kills:
                for profile in PROFILES:
                    client.put_profile(profile)
            result.lost_administrative_changes += self._administrator.lost_changes(client)
            result.requests_lost_and_resent += sum(
                each.resend(client) for each in self._controllers
            )
            acks = acks_by_link(client)
        result.miscounted_links += sum(each.miscounted(acks) for each in self._controllers)
        result.requests = sum(each.sent for each in self._controllers)
        result.administrative_changes = self._administrator.acknowledged
        await_checkpoint(server)
        for controller in self._controllers:
            controller.settle()

    def _load_and_kill(self, server: ServerProcess) -> None:
        callers: list[Controller | Administrator] = [*self._controllers, self._administrator]
        killed = False

        def call_until_killed(caller: Controller | Administrator) -> None:
            client = Client(server.address, deadline_s=0.5, admin_deadline_s=0.5)
            with client, suppress(UnavailableError):
                while not killed:
                    caller.act(client)

        with ThreadPoolExecutor(len(callers)) as pool:
            try:
                calling = [pool.submit(call_until_killed, caller) for caller in callers]
                time.sleep(self._random.uniform(*_LOAD_S))
                if self.result.kills % 2 == 0:
                    self._await_write()
                server.kill()
            finally:
                killed = True
        for each in calling:
            each.result()
        self.result.kills += 1
        self.result.kills_mid_write += self._is_writing()

    def _await_write(self) -> None:
        ends_s = time.monotonic() + 1
        while not self._is_writing() and time.monotonic() < ends_s:
            time.sleep(1e-4)

    def _is_writing(self) -> bool:
        """SQLite's journal starts with its magic number only while the file is being changed."""
        with suppress(FileNotFoundError), Path(f"{self._file}-journal").open("rb") as journal:
            return any(journal.read(8))
        return False
