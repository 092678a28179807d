"""Remembers which (source, sequence) pairs a cell has applied, and notices a restarted source."""

import zlib
from dataclasses import dataclass, field
from itertools import islice

from linkpilot.api.errors import InvalidError
from linkpilot.api.limits import check_name
from linkpilot.api.request import Step
from linkpilot.api.rows import Rejection

WINDOW = 4_096
MAX_SOURCES = 256  # per cell; the one silent for longest is forgotten
_WINDOW_BITS = (1 << WINDOW) - 1
# A source's first requests, where a restarted caller begins again, and a sample of later ones.
_FIRST_DIGESTS, _DIGEST_EVERY = 16, 64
MOST_DIGESTS = _FIRST_DIGESTS + WINDOW // _DIGEST_EVERY
_LATEST_RETRY = 256  # further behind, a repeat is replayed from a log, and so has its first time

_SAMPLED_SOURCES = 16  # the latest; older ones keep only their very first digests
_LASTING_DIGESTS = 4

Digest = tuple[int, int]
"""CRC-32s of a request's feedback, and of its times and resets, which a retry may renew."""


@dataclass(slots=True)
class Source:
    newest: int
    applied: int = 0  # bit n says that `newest - n` was applied
    digests: dict[int, Digest] = field(default_factory=dict)  # by sequence, oldest first

    def has_restarted(self, step: Step) -> bool:
        """Whether this request has the number of another."""
        if (known := self.digests.get(step.sequence)) is None:
            return False
        feedback, rest = _digest(step)
        is_old = self.newest - step.sequence > _LATEST_RETRY
        return (feedback != known[0] and _has_feedback(step)) or (is_old and rest != known[1])


class Retries:
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}

    def is_repeat(self, step: Step) -> bool:
        source = self.sources.get(step.source)
        if source is None:
            check_name("source", step.source)
            return False
        behind = source.newest - step.sequence
        if behind < 0 or source.has_restarted(step):
            return False
        if behind >= WINDOW and step.sequence not in source.digests:
            raise InvalidError(
                f"sequence {step.sequence} of source {step.source!r} is {WINDOW} or more behind "
                f"its newest, {source.newest}, so a repeat cannot be told; a restarted caller "
                "needs a new source"
            )
        return behind >= WINDOW or bool(source.applied >> behind & 1)

    def is_overtaken(self, step: Step) -> bool:
        """Whether a later request of its source came first, as one can after a stall."""
        source = self.sources.get(step.source)
        return (
            source is not None and step.sequence < source.newest and not source.has_restarted(step)
        )

    def doubts_about(self, repeat: Step) -> tuple[Rejection, ...]:
        """A restarted caller that says just what it said before passes for one that replays."""
        source = self.sources[repeat.source]
        with_feedback = (sequence for sequence, (feedback, _) in source.digests.items() if feedback)
        is_first = repeat.sequence == next(with_feedback, None)
        if not (is_first and source.newest - repeat.sequence > _LATEST_RETRY):
            return ()
        reason = (
            f"source {repeat.source!r} sent these same rows under this sequence long ago, so they "
            "are skipped as a repeat; a restarted caller needs a new source"
        )
        tables = {"outcomes": repeat.outcomes, "measurements": repeat.measurements}
        return tuple(
            Rejection(row, reason, name)
            for name in tables
            for row in range(len(tables[name] or ()))
        )

    def record(self, step: Step) -> None:
        sequence, source = step.sequence, self.sources.pop(step.source, None)
        if source is None or (sequence <= source.newest and source.has_restarted(step)):
            source = Source(sequence)
            for old in list(self.sources.values())[:-_SAMPLED_SOURCES]:
                old.digests = dict(islice(old.digests.items(), _LASTING_DIGESTS))
        if sequence > source.newest:
            source.applied = source.applied << min(sequence - source.newest, WINDOW) & _WINDOW_BITS
            source.newest = sequence
        source.applied |= 1 << (source.newest - sequence)
        digests = source.digests
        if len(digests) < _FIRST_DIGESTS or sequence % _DIGEST_EVERY == 0:
            digests[sequence] = _digest(step)
            if len(digests) > MOST_DIGESTS:
                del digests[list(digests)[_FIRST_DIGESTS]]
        self.sources[step.source] = source
        if len(self.sources) > MAX_SOURCES:
            del self.sources[next(iter(self.sources))]


def _has_feedback(step: Step) -> bool:
    return step.outcomes is not None or step.measurements is not None


def _digest(step: Step) -> Digest:
    feedback, rest = 0, zlib.crc32(step.reset.tobytes(), zlib.crc32(repr(step.time_s).encode()))
    for rows in (step.outcomes, step.measurements):
        for name in rows.__slots__ if rows else ():
            column = getattr(rows, name)
            if name == "time_s":
                rest = zlib.crc32(column, rest)
            # A column of zeros means the same as none, and Report fills in what Step leaves out.
            elif column.any():
                feedback = zlib.crc32(column, feedback)
    return feedback, rest
