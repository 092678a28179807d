"""The server's life: check, warm up, load, listen, drain, save."""

import asyncio
import gc
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CollectorRegistry, ProcessCollector

from linkpilot.api.errors import UnavailableError
from linkpilot.api.limits import MAX_MESSAGE_BYTES
from linkpilot.service.access import Access, TokenInterceptor
from linkpilot.service.admin_servicer import AdminServicer
from linkpilot.service.backup_servicer import BackupServicer
from linkpilot.service.call_stats import CallStats
from linkpilot.service.declared import put_declared
from linkpilot.service.engine import Engine
from linkpilot.service.handlers import bind
from linkpilot.service.listeners import claim_socket, listen
from linkpilot.service.logs import configure_logs
from linkpilot.service.metrics import EngineMetrics, ServerMetrics
from linkpilot.service.metrics_endpoint import serving_metrics
from linkpilot.service.pilot_servicer import PilotServicer
from linkpilot.service.settings import OFF, Settings
from linkpilot.service.state.keeper import Keeper
from linkpilot.service.state.opening import open_keeper
from linkpilot.service.streams import Streams
from linkpilot.service.turns import Turns
from linkpilot.service.warm_up import warm_up
from linkpilot.v1 import admin_pb2, backup_pb2, pilot_pb2

log = structlog.get_logger()

_PILOT = pilot_pb2.DESCRIPTOR.services_by_name["PilotService"]
_ADMIN = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
_BACKUP = backup_pb2.DESCRIPTOR.services_by_name["BackupService"]
_SERVICES = (_PILOT.full_name, _ADMIN.full_name, _BACKUP.full_name)
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or two servers would share a port in silence
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),  # admits the Client's keepalive
    ("grpc.keepalive_time_ms", 60_000),  # frees the streams of callers that vanished
    ("grpc.http2.ping_timeout_ms", 20_000),
)
_DRAIN_S = 2.0
_HOUSEKEEPING_EVERY_S = 1.0
_SWITCH_INTERVAL_S = 2e-4  # how long a scrape may keep the interpreter from a decision


def serve(
    settings: Settings, file: Path | None = None, stop_with_stdin: bool = False, warm: bool = True
) -> None:
    """Serve until SIGTERM or SIGINT, or until standard input closes if asked.

    `file` is where the settings came from, for messages. A server that is not `warm` compiles
    each kernel when a request first needs it.
    """
    configure_logs(settings.log_level)
    access = Access(settings)
    with ExitStack() as cleanup:
        for address in (*settings.listen, settings.health):
            claim_socket(address, cleanup)
        streams = Streams(settings.max_streams)
        keeper = open_keeper(settings, Engine(settings), streams, cleanup)
        if warm:
            log.info("warming kernels; the first start compiles them")
            warm_up()
        gc.freeze()  # a full collection of numba's objects would take 0.1 s
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        uvloop.run(_Server(settings, access, keeper, streams).run(cleanup, file, stop_with_stdin))
    log.info("stopped")


class _Server:
    def __init__(
        self, settings: Settings, access: Access, keeper: Keeper, streams: Streams
    ) -> None:
        self._settings, self._access, self._streams = settings, access, streams
        self._keeper, self._engine = keeper, keeper.engine
        self._stats = CallStats()

    async def run(self, cleanup: ExitStack, file: Path | None, stop_with_stdin: bool) -> None:
        settings = self._settings
        stopping = _stop_event(stop_with_stdin)
        await self._keeper.start()
        await put_declared(self._keeper, settings, file)
        status = health.aio.HealthServicer()
        for name in ("", *_SERVICES):
            await status.set(name, health_pb2.HealthCheckResponse.SERVING)
        servers = [self._main_server()]
        addresses = [listen(servers[0], each, self._access.credentials) for each in settings.listen]
        health_address = metrics_address = OFF
        if settings.health != OFF:
            servers.append(grpc.aio.server(options=_OPTIONS[:1], maximum_concurrent_rpcs=64))
            health_address = listen(servers[1], settings.health, None)
        for server in servers:
            health_pb2_grpc.add_HealthServicer_to_server(status, server)
        if settings.metrics != OFF:
            endpoint = serving_metrics(self._registry(), settings, self._access)
            metrics_address = cleanup.enter_context(endpoint)

        for server in servers:
            await server.start()
        log.info("serving", listen=addresses, metrics=metrics_address, health=health_address)
        drained = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keeper.run(until=drained))
            housekeeping = tasks.create_task(self._keep_house())
            await stopping.wait()
            housekeeping.cancel()
            await self._drain(servers, status)
            drained.set()
        await self._keeper.stop()

    async def _drain(self, servers: list[grpc.aio.Server], status: Any) -> None:
        log.info("draining")
        await status.enter_graceful_shutdown()
        for stream in self._streams.open:
            stream.end(UnavailableError("the server is stopping"))
        await asyncio.gather(*(server.stop(_DRAIN_S) for server in servers))

    def _main_server(self) -> grpc.aio.Server:
        pilot = PilotServicer(self._keeper, self._stats, self._streams, self._settings.poll_s)
        server = grpc.aio.server(
            handlers=[
                bind(_PILOT, pilot, self._stats),
                bind(_ADMIN, AdminServicer(self._keeper), self._stats),
                bind(_BACKUP, BackupServicer(self._keeper, self._streams), self._stats),
            ],
            interceptors=[TokenInterceptor(self._access)] if self._access.has_tokens else [],
            options=_OPTIONS,
            maximum_concurrent_rpcs=2 * self._settings.max_streams + 16,
        )
        names = (*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        return server

    def _registry(self) -> CollectorRegistry:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(EngineMetrics(self._engine))
        registry.register(ServerMetrics(self._stats, self._streams))
        for collector in self._keeper.metrics:
            registry.register(collector)
        return registry

    async def _keep_house(self) -> None:
        turns = Turns(serving=True)
        while True:
            await asyncio.sleep(_HOUSEKEEPING_EVERY_S)
            self._streams.end_stalled(self._settings.write_timeout_s)
            while self._engine.sweep_a_little():
                await turns.make_way()


def _stop_event(stop_with_stdin: bool) -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)

    def stop_reading() -> None:
        loop.remove_reader(sys.stdin)
        stopping.set()

    if stop_with_stdin:
        loop.add_reader(sys.stdin, stop_reading)
    return stopping
