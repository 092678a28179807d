"""Remembers which (source, sequence) pairs a cell has applied."""

from linkpilot.api.errors import InvalidError
from linkpilot.api.limits import check_name

WINDOW = 4_096
MAX_SOURCES = 256  # per cell; the one silent for longest is forgotten
_WINDOW_BITS = (1 << WINDOW) - 1


class Retries:
    def __init__(self) -> None:
        # source -> (newest sequence, bits); bit n says that `newest - n` was applied.
        self.sources: dict[str, tuple[int, int]] = {}

    def is_repeat(self, source: str, sequence: int) -> bool:
        if source not in self.sources:
            check_name("source", source)
            return False
        newest, applied = self.sources[source]
        if newest - sequence >= WINDOW:
            raise InvalidError(
                f"sequence {sequence} of source {source!r} is {WINDOW} or more behind its newest, "
                f"{newest}, so a repeat cannot be told; a restarted caller needs a new source"
            )
        return sequence <= newest and bool(applied >> (newest - sequence) & 1)

    def record(self, source: str, sequence: int) -> None:
        newest, applied = self.sources.pop(source, (sequence, 0))
        if sequence > newest:
            applied = applied << min(sequence - newest, WINDOW) & _WINDOW_BITS
            newest = sequence
        self.sources[source] = (newest, applied | 1 << (newest - sequence))
        if len(self.sources) > MAX_SOURCES:
            del self.sources[next(iter(self.sources))]
