import asyncio
import time

import pytest

from linkpilot.api import InvalidError
from linkpilot.service.polling import Polling
from linkpilot.service.settings import Settings


def polls_after_each_reply(window_s, gaps_s, monkeypatch):
    """On a clock that each poll moves by a millisecond."""
    clock = {"now_s": 0.0, "polls": 0}

    def poll():
        clock["now_s"] += 0.001
        clock["polls"] += 1

    monkeypatch.setattr(time, "perf_counter", lambda: clock["now_s"])
    monkeypatch.setattr("os.sched_yield", poll)

    async def run():
        polling, counts, replied_s = Polling(window_s), [], 0.0
        for gap_s in gaps_s:
            clock["now_s"], clock["polls"] = replied_s + gap_s, 0
            replied_s = clock["now_s"]
            polling.note_reply(replied_s, replied_s)
            for _ in range(50):
                await asyncio.sleep(0)
            counts.append(clock["polls"])
        return counts

    return asyncio.run(run())


def test_polls_for_one_window_and_only_after_a_prompt_request(monkeypatch):
    gaps_s = [0, 0.002, 0.5, 0.5, 0.009]
    assert polls_after_each_reply(0.0095, gaps_s, monkeypatch) == [0, 10, 0, 0, 10]


def test_a_window_of_zero_turns_it_off(monkeypatch):
    assert polls_after_each_reply(0, [0, 0, 0.001], monkeypatch) == [0, 0, 0]


@pytest.mark.parametrize("poll_s", [-1, 2, float("nan")])
def test_a_window_out_of_range_is_refused(poll_s):
    with pytest.raises(InvalidError, match="poll_s must be from 0 to 1"):
        Settings(poll_s=poll_s)
