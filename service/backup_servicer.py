"""Back-up and restore over gRPC."""

import math
import time

import grpc

from linkpilot.api.errors import ConflictError, InvalidError
from linkpilot.api.limits import check_limit
from linkpilot.service.handlers import Context
from linkpilot.service.state.keeper import Keeper, StoreKeeper
from linkpilot.service.state.store import Contents
from linkpilot.service.streams import Streams
from linkpilot.v1 import backup_pb2 as pb

_BYTES_PER_RECORD = 512  # what holding one costs, besides its own bytes


class BackupServicer:
    def __init__(self, keeper: Keeper, streams: Streams) -> None:
        self._keeper, self._streams = keeper, streams

    async def Backup(self, context: Context) -> None:
        with self._streams.opened() as stream:
            async for cell, records in self._with_store().back_up():
                for key, value in records.items():
                    reply = pb.BackupResponse(
                        record=pb.Record(cell=cell, key=key, value=bytes(value))
                    )
                    stream.writing_since_s = time.perf_counter()
                    await context.write(reply.SerializeToString())
                    stream.writing_since_s = None

    async def Restore(self, context: Context) -> None:
        keeper = self._with_store()
        with self._streams.opened():
            contents = await _receive(context, keeper.engine.site.limits.max_memory_mb)
        await keeper.restore(contents)
        reply = pb.RestoreResponse(profiles=len(contents.profiles), cells=len(contents.cells))
        await context.write(reply.SerializeToString())

    def _with_store(self) -> StoreKeeper:
        if not isinstance(self._keeper, StoreKeeper):
            raise ConflictError("the server runs with --state off")
        return self._keeper


async def _receive(context: Context, max_memory_mb: int) -> Contents:
    contents, count, size = Contents(), 0, 0
    # A caller that dies looks like one that has finished, so the last message must say so.
    while (received := await context.read()) is not grpc.aio.EOF:
        request = pb.RestoreRequest.FromString(received)
        if request.HasField("record_count"):
            if request.record_count == count:
                return contents
            break
        count, size = count + 1, size + len(received) + _BYTES_PER_RECORD
        check_limit("MB of back-up (max_memory_mb)", math.ceil(size / 2**20), max_memory_mb)
        record = request.record
        if record.HasField("cell"):
            contents.cells.setdefault(record.cell, {})[record.key] = record.value
        else:
            contents.profiles[record.key] = record.value
    raise InvalidError("the back-up was cut short; nothing has changed")
