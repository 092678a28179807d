"""Memory for copies of links, reused between checkpoints: a fresh page costs more than its copy."""

import mmap
from collections.abc import Iterator

from linkpilot.service.state.store import StoreError
from linkpilot.service.turns import FREED_PER_TURN_BYTES


class Arena:
    def __init__(self) -> None:
        self._memory = memoryview(b"")
        self._outgrown: list[memoryview] = []  # until `trim`, since unmapping is slow
        self._used = 0
        self._most_used = 0  # since the last `trim`
        self._resident = 0

    def take(self, size: int) -> memoryview:
        """Good until `clear`."""
        start, self._used = self._used, self._used + size
        if self._used > len(self._memory):
            self._outgrown.append(self._memory)
            self._memory = _untouched(2 * self._used)
        self._most_used = max(self._most_used, self._used)
        return self._memory[start : self._used]

    def clear(self) -> None:
        self._used = 0

    def trim(self) -> Iterator[None]:
        """Give the memory back if most of it has gone unused since the last call.

        In short turns: while a mapping is being freed, no thread can allocate.
        """
        self._resident = max(self._resident, self._most_used)
        if 4 * self._most_used < self._resident:
            self._outgrown.append(self._memory)
            self._memory, self._resident = memoryview(b""), 0
        self._most_used = 0
        while self._outgrown:
            outgrown = self._outgrown.pop().obj
            if isinstance(outgrown, mmap.mmap):
                for start in range(0, len(outgrown), FREED_PER_TURN_BYTES):
                    outgrown.madvise(mmap.MADV_DONTNEED, start, FREED_PER_TURN_BYTES)
                    yield


def _untouched(size: int) -> memoryview:
    """Pages cost nothing until written. numpy would ask for huge ones, which stall a step."""
    try:
        return memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE))
    except OSError as error:
        raise StoreError(f"no memory to copy links into: {error.strerror}") from None
