"""Signal handlers that raise, at any point of a step."""

import signal
import subprocess
import sys

import pytest

from support import free_address

# Steps of two sizes, so that a reply taken for another's would show.
GOES_ON = """
import random, signal, sys, threading, time
from linkpilot.api import Client, Outcomes

pilot = Client(sys.argv[1], deadline_s=20, on_miss="fallback")
signal.signal(signal.SIGALRM, signal.default_int_handler)
moments, offline = random.Random(1), 0
for _ in range(int(sys.argv[2])):
    try:
        signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-6, 2e-3))
        ends_s = time.monotonic() + 10
        while time.monotonic() < ends_s:
            for links in ([1, 2, 3], [4]):
                decisions = pilot.step("lte", links, outcomes=Outcomes([1], 0, acks=1))
                assert len(decisions) == len(links)
        sys.exit("an interrupt was swallowed")
    except KeyboardInterrupt:
        offline += pilot.step("lte", [1, 2]).offline.sum()
ends_s = time.monotonic() + 10
while threading.active_count() > 4 and time.monotonic() < ends_s:
    time.sleep(0.01)
print(offline, threading.active_count() <= 4)
"""

# Each trial is forked before gRPC starts, which saves its imports.
ENDS = """
import contextlib, os, random, signal, sys
from linkpilot.api import Client

def close_and_exit(*_):
    pilot.close()
    sys.exit(3)

handlers = signal.default_int_handler, lambda *_: sys.exit(3), close_and_exit
moments = random.Random(2)
for trial in range(18):
    moment_s = moments.uniform(1e-6, 0.02)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    signal.alarm(20)  # kills a trial that hangs
    signal.signal(signal.SIGVTALRM, handlers[trial % 3])
    pilot = Client(sys.argv[1])
    with pilot if trial % 2 else contextlib.nullcontext():
        signal.setitimer(signal.ITIMER_VIRTUAL, moment_s)
        while True:
            pilot.step("lte", [1, 2, 3])
"""


def run(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400)


@pytest.mark.parametrize("served", [True, False])
def test_a_program_that_catches_interrupts_goes_on(server, client, served):
    ran = run(GOES_ON, server.address if served else free_address(), 500)
    assert (ran.stderr, ran.stdout.split()) == ("", ["0" if served else "1000", "True"])


def test_an_interrupt_ends_the_program(server, client):
    ran = run(ENDS, server.address)
    assert list(map(int, ran.stdout.split())) == [-signal.SIGINT, 3, 3] * 6
