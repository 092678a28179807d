"""The index against a dictionary, while its ledger grows and links come and go."""

import math

import numpy as np
import pytest

from linkpilot.service.clock import Time
from linkpilot.service.ledger import LEDGER
from linkpilot.service.link_index import ABSENT, LinkIndex

CLOCKS = Time.starting_at(0).clocks


@pytest.mark.parametrize("most_growth", [3, 40, 3000])
def test_every_link_is_found_at_each_stage_of_growth(most_growth):
    rng, ledger, slots = np.random.default_rng(0), np.zeros(0, LEDGER), {}
    index, links = LinkIndex(ledger), rng.integers(0, 2**63, 20_000).astype(np.uint64)
    made = 0
    while len(ledger) < 600 + 2 * most_growth:
        ledger.resize(len(ledger) + rng.integers(1, most_growth), refcheck=False)
        index.keep_pace()
        gone = np.flatnonzero(ledger["live"] & (rng.random(len(ledger)) < 0.03))
        index.remove(gone)
        ledger["live"][gone] = False
        slots |= dict.fromkeys(ledger["link"][gone].tolist(), ABSENT)
        free = np.flatnonzero(~ledger["live"] & (rng.random(len(ledger)) < 0.8))
        ledger["link"][free], ledger["live"][free] = links[made : made + len(free)], True
        index.insert(free)
        slots |= dict(zip(ledger["link"][free].tolist(), free.tolist(), strict=True))
        made += len(free)
        assert index.look_up(links[:made], CLOCKS, math.inf)[0].tolist() == list(slots.values())
