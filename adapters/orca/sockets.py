"""Runs the bridge over orca-rcd's TCP port, and hands the stations back however it ends."""

import select
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress

from linkpilot.adapters.orca.bridge import Bridge
from linkpilot.api import InvalidError, UnavailableError
from linkpilot.api.addresses import host_and_port

REFRESH_S = 0.002
_PATIENCE_S = 3.0
_POLL_S = 0.1
_READ_BYTES = 2**18
_LONGEST_LINE_BYTES = 4096


class _Daemon:
    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._socket = socket.create_connection(host_and_port(address), _PATIENCE_S)
        except OSError as error:
            raise UnavailableError(f"no orca-rcd at {address}: {error}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unfinished = b""

    def close(self) -> None:
        self._socket.close()

    def exchange(self, bridge: Bridge, wait_s: float) -> None:
        """Send the bridge's commands, then give it the lines that come within `wait_s`."""
        try:
            self._socket.sendall("".join(f"{each}\n" for each in bridge.take_commands()).encode())
            if not select.select([self._socket], [], [], wait_s)[0]:
                return
            if not (received := self._socket.recv(_READ_BYTES)):
                raise ConnectionError("it closed the connection")
        except OSError as error:
            raise UnavailableError(f"lost orca-rcd at {self._address}: {error}") from None
        *lines, self._unfinished = (self._unfinished + received).split(b"\n")
        if len(self._unfinished) > _LONGEST_LINE_BYTES:
            raise _not_orca(self._address)
        for line in lines:
            bridge.observe(line.decode(errors="replace"))


def run(bridge: Bridge, address: str, stop: threading.Event) -> None:
    with closing(_Daemon(address)) as daemon, ExitStack() as last:
        last.callback(bridge.leave_server)  # after the stations, which must not wait for a server
        try:
            _await_greeting(daemon, bridge, address)
            while not stop.is_set():
                daemon.exchange(bridge, _POLL_S)
                bridge.refresh()
                daemon.exchange(bridge, 0)
                stop.wait(REFRESH_S)
        finally:
            _hand_back(daemon, bridge, address)


def _await_greeting(daemon: _Daemon, bridge: Bridge, address: str) -> None:
    ends_s = time.monotonic() + _PATIENCE_S
    while not bridge.is_greeted:
        if time.monotonic() > ends_s:
            raise _not_orca(address)
        daemon.exchange(bridge, _POLL_S)


def _hand_back(daemon: _Daemon, bridge: Bridge, address: str) -> None:
    """The daemon leaves stations on their last chain when its client goes."""
    with suppress(UnavailableError, InvalidError):
        _release(daemon, bridge)
    if bridge.held:
        with suppress(UnavailableError, InvalidError), closing(_Daemon(address)) as again:
            _release(again, bridge)
    if bridge.held:
        raise UnavailableError(
            f"lost orca-rcd at {address}, and {', '.join(sorted(bridge.held))} may be left in"
            " manual mode: run the bridge again once it is back"
        )


def _release(daemon: _Daemon, bridge: Bridge) -> None:
    """Waits for the kernel's echoes, since closing with lines unread can drop what was sent."""
    bridge.release()
    ends_s = time.monotonic() + _PATIENCE_S
    daemon.exchange(bridge, 0)
    while not bridge.is_released and time.monotonic() < ends_s:
        daemon.exchange(bridge, _POLL_S)


def _not_orca(address: str) -> InvalidError:
    return InvalidError(f"{address} does not speak ORCA's text protocol; its usual port is 21059")
