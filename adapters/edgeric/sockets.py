"""Runs the bridge: one thread answers every slot, and another talks to the server."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import zmq
from google.protobuf.message import DecodeError

from linkpilot.adapters.bridging import Account, Notify, ServerWatch
from linkpilot.adapters.edgeric.bridge import Bridge, Settings
from linkpilot.adapters.edgeric.wire import Slot, stamped
from linkpilot.api import ConflictError, InvalidError, Pilot, UnavailableError

REFRESH_S = 0.002
_POLL_MS = 100
_SILENCE_S = 3.0
_LARGEST_REPORT_BYTES = 2**20
_MOST_REPORTS_AT_ONCE = 64


class Runner:
    def __init__(
        self, pilot: Pilot, settings: Settings, stop: threading.Event, notify: Notify
    ) -> None:
        self._pilot, self._cell = pilot, settings.cell
        self._stop, self._notify = stop, notify
        self._bridge = Bridge(settings, notify)
        self._lock = threading.Lock()
        self._newest: Any = None

    def run(self, metrics: str, control: str | None) -> Account:
        """With no `control` endpoint it only watches."""
        with ExitStack() as cleanup:
            context = cleanup.enter_context(zmq.Context())
            reports = cleanup.enter_context(_subscriber(context, metrics))
            overrides = cleanup.enter_context(_publisher(context, control)) if control else None
            refreshing = cleanup.enter_context(ThreadPoolExecutor(1)).submit(self._keep_refreshing)
            refreshing.add_done_callback(lambda _: self._stop.set())
            try:
                self._answer_slots(reports, overrides, metrics)
            finally:
                self._stop.set()
                if overrides and self._newest:
                    overrides.send(stamped(b"", self._newest.index))
            refreshing.result()
        return self._bridge.account

    def _answer_slots(self, reports: Any, overrides: Any, endpoint: str) -> None:
        heard_s, is_silent = time.monotonic(), False
        while not self._stop.is_set():
            if reports.poll(_POLL_MS) and (slots := self._receive(reports)):
                if self._newest is None or is_silent:
                    self._notify(f"receiving reports from {endpoint}")
                heard_s, is_silent, self._newest = time.monotonic(), False, slots[-1]
                if overrides and (reply := self._bridge.control(self._newest)):
                    overrides.send(reply)
                with self._lock:
                    for slot in slots:
                        self._bridge.observe(slot)
            elif not is_silent and time.monotonic() - heard_s > _SILENCE_S:
                is_silent = True
                self._notify(
                    f"no reports from {endpoint}: is the gNB running EdgeRIC for srsRAN 25.10,"
                    " and may this user open its socket?"
                )

    def _receive(self, reports: Any) -> list[Any]:
        """All that wait: each holds feedback, though only the newest is worth a reply."""
        slots = []
        with suppress(zmq.Again):
            for _ in range(_MOST_REPORTS_AT_ONCE):
                try:
                    slot = Slot.FromString(reports.recv(zmq.NOBLOCK))
                except DecodeError:
                    slot = Slot()
                if slot.unix_us:  # the 24.04 generation parses too, but has no such field
                    slots.append(slot)
                else:
                    self._bridge.account.malformed_reports += 1
        return slots

    def _keep_refreshing(self) -> None:
        watch = ServerWatch(self._bridge.account, self._notify)
        while not self._stop.wait(REFRESH_S):
            with self._lock:
                batches = self._bridge.take_batches()
            try:
                self._bridge.profiles.look_up(self._pilot)
                for profile, batch in batches.items():
                    decisions = batch.send(self._pilot, profile, self._cell)
                    with self._lock:
                        self._bridge.advise(profile, batch, decisions)
                    watch.answered()
            except UnavailableError as error:
                with self._lock:
                    self._bridge.release()
                watch.missed(error)


def _subscriber(context: Any, endpoint: str) -> Any:
    reports = context.socket(zmq.SUB)
    reports.linger, reports.maxmsgsize = 0, _LARGEST_REPORT_BYTES
    reports.subscribe(b"")
    return _attached(reports, reports.connect, endpoint)


def _publisher(context: Any, endpoint: str) -> Any:
    # ZeroMQ would unlink another controller's socket and take its place.
    if endpoint.startswith("ipc://"):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(endpoint.removeprefix("ipc://")) == 0:
                raise ConflictError(f"another controller is bound to {endpoint}")
    overrides = context.socket(zmq.PUB)
    overrides.linger, overrides.conflate = _POLL_MS, True
    return _attached(overrides, overrides.bind, endpoint)


def _attached(own: Any, attach: Any, endpoint: str) -> Any:
    try:
        attach(endpoint)
    except zmq.ZMQError as error:
        own.close()
        raise InvalidError(
            f"cannot use {endpoint!r}: {zmq.strerror(error.errno or 0)}."
            " An endpoint is ipc://PATH or tcp://HOST:PORT"
        ) from None
    return own
