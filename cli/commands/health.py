"""`linkpilot health`."""

from typing import Annotated

import typer

from linkpilot.cli.connection import Target, with_target


def register(app: typer.Typer) -> None:
    app.command()(with_target(health))


def health(
    target: Target,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", help="Keep trying this long, as after a start.")
    ] = 2.0,
) -> None:
    """Exit with 0 if the server is serving, and with 1 if not."""
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    from linkpilot.api import UnavailableError
    from linkpilot.api.client.connection import Connection

    connection = Connection(target.address, **target.options() | {"deadline_s": wait})
    with connection.open_channel() as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        try:
            reply = check(health_pb2.HealthCheckRequest(), timeout=wait, wait_for_ready=True)
        except grpc.RpcError as error:
            raise UnavailableError(f"no service at {target.address}: {error.details()}") from None
    if reply.status != health_pb2.HealthCheckResponse.SERVING:
        raise UnavailableError(f"the server at {target.address} is not serving")
    print("serving")
