"""A cell's times and retry records, to and from their stored form."""

import math
import time

import numpy as np
from msgspec.structs import astuple

from linkpilot.service.cell import Cell
from linkpilot.service.clock import Time
from linkpilot.service.retries import Source
from linkpilot.service.state.records import SavedCell, SavedClock, SavedSource, SavedTime


def describe(cell: Cell, server_s: float) -> SavedCell:
    """Without its tables."""
    retries = {name: _saved_source(source) for name, source in cell.retries.sources.items()}
    times = {profile: _saved_time(each, server_s) for profile, each in cell.times.items()}
    return SavedCell(time.time(), server_s - cell.called_s, times, retries, {})


def resumed(name: str, saved: SavedCell, server_s: float) -> Cell:
    """Without its tables. Time spent stopped makes no link or cell idle."""
    cell = Cell(name, server_s - saved.idle_s)
    stopped_s = max(0.0, time.time() - saved.unix_time_s)
    cell.times = {
        profile: _time(each, server_s).after_stop(stopped_s)
        for profile, each in saved.times.items()
    }
    cell.retries.sources = {
        source: Source(each.newest, int.from_bytes(each.applied, "little"), each.digests)
        for source, each in saved.retries.items()
    }
    return cell


def _saved_source(source: Source) -> SavedSource:
    applied = source.applied.to_bytes((source.applied.bit_length() + 7) // 8, "little")
    return SavedSource(source.newest, applied, dict(source.digests))


def _saved_time(kept: Time, server_s: float) -> SavedTime:
    """JSON writes NaN as null."""
    used = 1 + np.count_nonzero(kept.clocks["steps"][1:])  # places are taken in order
    clocks = [SavedClock(*each) for each in kept.clocks[:used].tolist()]
    return SavedTime(server_s - kept.server_s, kept.now_s, kept.current, clocks, kept.shared_s)


def _time(saved: SavedTime, server_s: float) -> Time:
    blank = Time.starting_at(server_s - saved.idle_s)
    for index, clock in enumerate(saved.clocks):
        blank.clocks[index] = tuple(math.nan if each is None else each for each in astuple(clock))
    return blank._replace(now_s=saved.now_s, current=saved.current, shared_s=saved.shared_s)
