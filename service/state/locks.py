"""A lock for each cell, which exists only while some task holds it or waits for it."""

import asyncio
from weakref import WeakValueDictionary


class CellLocks:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def of(self, cell: str) -> asyncio.Lock:
        return self._locks.setdefault(cell, asyncio.Lock())

    async def until_free(self, cell: str) -> None:
        """It then stays free until the caller next waits."""
        if lock := self._locks.get(cell):
            await lock.acquire()
            lock.release()
