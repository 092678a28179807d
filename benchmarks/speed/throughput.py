"""What a decision with its outcome costs, by policy, size and interface."""

import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

import empty
import grpc
import trustme
from timing import race, show
from workload import ARMS, clear, piloted

from linkpilot.api import AsyncClient, Client
from linkpilot.api.request import checked_step
from linkpilot.api.step_codec import decode_decisions, encode_step
from linkpilot.cli.server_process import ServerProcess
from linkpilot.policies.registry import POLICIES
from linkpilot.service import Engine, Limits
from linkpilot.v1 import pilot_pb2, pilot_pb2_grpc

_ROOMY_MB = 12_000


def against_peers():
    import peers

    rows = []
    with ServerProcess() as server, Client(server.address) as client:
        for count in (1, 64, 4096):
            contenders = {f"{name}, gRPC": piloted(client, name, count) for name in POLICIES}
            for peer in (
                peers.sionna_olla,
                peers.river_ucb,
                peers.river_thompson,
                peers.plain_olla,
            ):
                contenders[peer.__name__] = peer(count)
            times_s = race(contenders)
            sionna_s, river_s = times_s["sionna_olla"], times_s["river_ucb"]
            rows += [
                (count, name, 1e6 * each / count, count / each, sionna_s / each, river_s / each)
                for name, each in times_s.items()
            ]
    headers = ("links", "contender", "µs each", "a second", "× Sionna", "× river UCB")
    show("Against peers in-process, 28 arms", headers, rows)


def by_size():
    rows, counts = [], (1, 64, 4096, 100_000)
    engine = Engine(Limits(max_memory_mb=_ROOMY_MB))
    with (
        ServerProcess("--max-memory-mb", _ROOMY_MB) as server,
        Client(server.address, deadline_s=120) as client,
    ):
        for arms in ARMS:
            for policy in POLICIES:
                row = [arms, policy]
                for count in counts:
                    pilots = (engine, client)
                    times_s = race({each: piloted(each, policy, count, arms) for each in pilots})
                    row.append(" / ".join(f"{1e6 * each / count:.3g}" for each in times_s.values()))
                    bytes_per_link = engine.site.usage.bytes / count
                    for each in pilots:
                        clear(each)
                rows.append([*row, bytes_per_link])
    headers = ("arms", "policy", *(f"{count:,} links" for count in counts), "bytes a link")
    show("µs per decision and outcome: Engine / Client", headers, rows)


def at_a_million_links():
    rows = []
    for policy in POLICIES:
        sizes = (100_000, 1_000_000)
        contenders = {size: piloted(Engine(), policy, size, batch=4000) for size in sizes}
        # Slot by slot, because a young link costs more than a settled one.
        slots_s = [
            [fmean(step() for _ in range(size // 4000)) for size, step in contenders.items()]
            for _ in range(30)
        ]
        small_s, large_s = map(median, zip(*slots_s[10:], strict=True))
        rows.append((policy, 1e6 * small_s / 4000, 1e6 * large_s / 4000, large_s / small_s))
    headers = ("policy", "100,000 links", "1,000,000 links", "ratio")
    show("µs per decision and outcome, Engine, 4,000 links a step", headers, rows)


def by_interface():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        socket = f"unix:{folder}/pilot.sock"
        plain = stack.enter_context(ServerProcess("--listen", "127.0.0.1:0", "--listen", socket))
        secure = stack.enter_context(ServerProcess(*_tls_flags(folder)))
        clients = {
            "Client, TCP": Client(plain.address),
            "Client, Unix socket": Client(socket),
            "Client, TLS": Client(secure.address, ca_file=folder / "ca.pem"),
        }
        tcp, *_ = [stack.enter_context(each) for each in clients.values()]
        channel = stack.enter_context(grpc.insecure_channel(plain.address))
        nothing = stack.enter_context(empty.empty_channel())
        steps = {
            "AsyncClient, TCP": _async_step(stack, plain.address),
            "Step": _unary_step(channel),
        }
        counts, columns = (1, 16, 64, 4096), []
        for count in counts:
            contenders = {
                "empty stream": empty.streamed(nothing),
                "empty stream, our way": empty.streamed_directly(nothing),
                "empty unary": empty.unary(nothing),
            }
            for name, pilot in {"Engine": Engine(), **clients}.items():
                contenders[name] = piloted(pilot, "tracker", count)
            for name, step in steps.items():
                contenders[name] = piloted(tcp, "tracker", count, step=step)
            columns.append(race(contenders | (_one_link_calls(channel) if count == 1 else {})))
    rows = [(name, *(_with_ratio(column, name) for column in columns)) for name in columns[0]]
    headers = ("interface", *(f"{count:,} links" for count in counts))
    show("µs per step of the tracker, and its ratio to an empty stream's", headers, rows)


def _with_ratio(times_s, name):
    if name not in times_s:
        return ""
    return f"{1e6 * times_s[name]:,.1f} ({times_s[name] / times_s['empty stream']:.2f})"


def _tls_flags(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own")
    return "--tls-cert-file", folder / "own", "--tls-key-file", folder / "own"


def _async_step(stack, address):
    """Entering the event loop for each step is timed too, which a real program would not pay."""
    loop = stack.enter_context(asyncio.Runner()).get_loop()

    async def connect():
        return AsyncClient(address)

    client = loop.run_until_complete(connect())
    stack.callback(lambda: loop.run_until_complete(client.close()))
    return lambda *args, **kwargs: loop.run_until_complete(client.step(*args, **kwargs))


def _unary_step(channel):
    call = channel.unary_unary(
        "/linkpilot.v1.PilotService/Step", response_deserializer=pilot_pb2.StepResponse.FromString
    )
    return lambda *args, **kwargs: decode_decisions(
        call(encode_step(checked_step(*args, **kwargs), "", 0, 0)), 1
    )


def _one_link_calls(channel):
    stub = pilot_pb2_grpc.PilotServiceStub(channel)
    decide = pilot_pb2.DecideRequest(profile="nr-table2", link=1)
    report = pilot_pb2.ReportRequest(profile="nr-table2", link=1, arm=9, acks=1)
    return {
        "Decide": empty.timed(lambda: stub.Decide(decide)),
        "Report": empty.timed(lambda: stub.Report(report)),
    }
