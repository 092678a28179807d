"""Helpers that tests in several folders share."""

import signal
import socket
import time
import urllib.request
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families


def scrape(server):
    """Every sample that the server exposes."""
    with urllib.request.urlopen(f"http://{server.metrics_address}/metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return [sample for family in families for sample in family.samples]


def metric(server, name, **labels):
    """The sum of the matching samples, or None if there are none."""
    values = [
        sample.value
        for sample in scrape(server)
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None


@contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def eventually(condition, timeout_s=30):
    """The condition's first true value."""
    ends_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < ends_s, "the condition never held"
        time.sleep(0.05)
    return value
