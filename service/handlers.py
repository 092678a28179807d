"""Binds a service's methods to gRPC, and is the one place where errors become status codes."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
import structlog
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from linkpilot.api.errors import InvalidError, LinkpilotError
from linkpilot.api.status import status_of
from linkpilot.service.call_stats import CallStats

log = structlog.get_logger()
Context = grpc.aio.ServicerContext[Any, Any]


def bind(service: Any, servicer: object, stats: CallStats) -> grpc.GenericRpcHandler:
    """Unary methods take a request and return a message or its bytes. Streams take the context."""
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
    for rpc in service.methods:
        serve = getattr(servicer, rpc.name)
        if rpc.client_streaming or rpc.server_streaming:
            handlers[rpc.name] = _stream(rpc.name, serve, stats)
        else:
            handlers[rpc.name] = _unary(rpc.name, GetMessageClass(rpc.input_type), serve, stats)
    return grpc.method_handlers_generic_handler(service.full_name, handlers)


def _unary(
    rpc: str, kind: type[Message], serve: Callable[[Any], Awaitable[Any]], stats: CallStats
) -> "grpc.RpcMethodHandler[Any, Any]":
    latencies = stats.latencies[rpc]

    async def handle(request: bytes, context: Context) -> bytes:
        started_s = time.perf_counter()
        try:
            reply = await serve(kind.FromString(request))
            return reply if isinstance(reply, bytes) else reply.SerializeToString()
        except Exception as error:
            await _fail(rpc, error, context, stats)
        finally:
            latencies.add(time.perf_counter() - started_s)

    return grpc.unary_unary_rpc_method_handler(handle)


def _stream(
    rpc: str, serve: Callable[[Context], Awaitable[None]], stats: CallStats
) -> "grpc.RpcMethodHandler[Any, Any]":
    async def handle(_: object, context: Context) -> None:
        try:
            await serve(context)
        except grpc.aio.InternalError:
            pass  # the caller went away during a write
        except Exception as error:
            await _fail(rpc, error, context, stats)

    return grpc.stream_stream_rpc_method_handler(handle)


async def _fail(rpc: str, error: Exception, context: Context, stats: CallStats) -> NoReturn:
    if isinstance(error, DecodeError):
        error = InvalidError(f"not a {rpc} request: {error}")
    if isinstance(error, LinkpilotError):
        status, message = status_of(error), str(error)
        log.debug("call refused", rpc=rpc, reason=message)
    else:
        status, message = grpc.StatusCode.INTERNAL, "internal error; see the server's log"
        log.error("call failed", rpc=rpc, exc_info=error)
    stats.errors[rpc, status.name] += 1
    await context.abort(status, message[:1000])  # a status travels in headers, which are capped
