"""A gRPC server that does nothing, and bare callers of it: the limit for any Python service."""

import asyncio
import queue
import subprocess
import sys
import time
from contextlib import contextmanager

import grpc
import uvloop

from linkpilot.api.client.thread_transport import ThreadTransport
from linkpilot.api.client.transport import STEP_STREAM
from linkpilot.service.polling import Polling
from linkpilot.service.settings import Settings


@contextmanager
def empty_channel():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, __file__], **pipes) as server,
        grpc.insecure_channel(f"127.0.0.1:{int(server.stdout.readline())}") as channel,
    ):
        yield channel


def streamed(channel):
    requests = queue.SimpleQueue()
    replies = channel.stream_stream("/empty/Stream")(iter(requests.get, None))
    return timed(lambda: (requests.put(b""), next(replies)))


def streamed_directly(channel):
    """With linkpilot's own ways of waiting, at both ends."""
    stream = ThreadTransport(channel).open_stream(())
    return timed(lambda: stream.send(b"").wait(timeout_s=60))


def unary(channel):
    call = channel.unary_unary("/empty/Unary")
    return timed(lambda: call(b""))


def timed(action):
    def contender():
        started_s = time.perf_counter()
        action()
        return time.perf_counter() - started_s

    return contender


async def _serve_until_stdin_closes():
    async def reply_once(request, context):
        return b""

    async def reply_to_each(requests, context):
        while await context.read() is not grpc.aio.EOF:
            await context.write(b"")

    async def reply_and_poll(requests, context):
        polling = Polling(Settings.poll_s)
        while await context.read() is not grpc.aio.EOF:
            polling.note_reply(now_s := time.perf_counter(), now_s)
            await context.write(b"")

    handlers = {
        "Unary": grpc.unary_unary_rpc_method_handler(reply_once),
        "Stream": grpc.stream_stream_rpc_method_handler(reply_to_each),
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("empty", handlers)])
    _, service, method = STEP_STREAM.split("/")
    polled = {method: grpc.stream_stream_rpc_method_handler(reply_and_poll)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, polled)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await server.stop(0)


if __name__ == "__main__":
    uvloop.run(_serve_until_stdin_closes())
