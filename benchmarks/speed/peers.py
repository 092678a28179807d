"""The peers as contenders, on the same links: Sionna's OLLA, river's bandits, plain OLLA."""

import bisect
import time

import numpy as np
import sionna.sys
import torch
from river import bandit, proba
from workload import Links

from linkpilot.api import get_preset

_NR = get_preset("nr-table2")


def sionna_olla(count):
    links = Links(count)
    olla = sionna.sys.OuterLoopLinkAdaptation(sionna.sys.PHYAbstraction(), num_ut=count)
    elements = torch.full((count,), 1000, dtype=torch.int32)
    arms = np.zeros(count, np.int64)

    def contender():
        feedback = torch.from_numpy(links.send(arms).astype(np.int32))
        rows, snr_db, _ = links.reports()
        sinr = torch.zeros(count)
        sinr[rows] = torch.from_numpy(10 ** (snr_db / 10)).float()
        started_s = time.perf_counter()
        mcs = olla(elements, feedback, sinr, mcs_table_index=2, mcs_category=1)
        spent_s = time.perf_counter() - started_s
        arms[:] = mcs.numpy()
        return spent_s

    return contender


def river_ucb(count):
    return _river(count, lambda: bandit.UCB(delta=1), lambda arm, ack: _NR.rates[arm] * ack)


def river_thompson(count):
    return _river(count, lambda: bandit.ThompsonSampling(proba.Beta()), lambda _, ack: ack)


def _river(count, new_bandit, reward):
    links, bandits = Links(count), [new_bandit() for _ in range(count)]
    choices, arms = list(range(len(_NR.rates))), [0] * count

    def contender():
        acks = links.send(np.array(arms)).tolist()
        started_s = time.perf_counter()
        for link, each in enumerate(bandits):
            each.update(arms[link], reward(arms[link], acks[link]))
            arms[link] = each.pull(choices)
        return time.perf_counter() - started_s

    return contender


def plain_olla(count):
    links, estimates_db, arms = Links(count), [10.0] * count, [0] * count

    def contender():
        acks = links.send(np.array(arms)).tolist()
        started_s = time.perf_counter()
        for link, ack in enumerate(acks):
            estimates_db[link] += 1 / 9 if ack else -1.0
            arms[link] = max(0, bisect.bisect(_NR.thresholds_db, estimates_db[link]) - 1)
        return time.perf_counter() - started_s

    return contender
