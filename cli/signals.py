"""Stopping a long command by signal."""

import signal
import threading


def set_on_signals(stop: threading.Event, *numbers: signal.Signals) -> None:
    # A handler that set the event itself could deadlock with the wait that it interrupted.
    for number in numbers:
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
