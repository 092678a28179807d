"""Times several contenders side by side: in short turns, so that noise falls on all alike."""

import statistics
import time

from rich.console import Console
from rich.table import Table

ROUNDS = 15
TURN_S = 0.04
_SETTLING_STEPS = 300
_SETTLING_S = 2.0


def race(contenders):
    """Seconds per step, by name: the median over rounds of each round's mean.

    A contender is a function that takes one step and returns the seconds that count.
    """
    for step in contenders.values():
        _turn(step, _SETTLING_S, _SETTLING_STEPS)
    means_s = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, step in contenders.items():
            means_s[name].append(_turn(step, TURN_S))
    return {name: statistics.median(each) for name, each in means_s.items()}


def _turn(step, duration_s, most_steps=10**9):
    ends_s, spent_s = time.perf_counter() + duration_s, [step()]
    while time.perf_counter() < ends_s and len(spent_s) < most_steps:
        spent_s.append(step())
    return statistics.fmean(spent_s)


def show(title, headers, rows):
    table = Table(*headers, title=title, title_justify="left", box=None)
    for row in rows:
        table.add_row(*(_text(cell) for cell in row))
    Console(width=120, markup=False).print(table, "")


def _text(cell):
    if isinstance(cell, float) and cell < 100:
        return f"{cell:.3g}"
    return cell if isinstance(cell, str) else f"{cell:,.0f}"
