"""Opens the server's ports and sockets, each for this process alone."""

from contextlib import ExitStack

import grpc
from filelock import FileLock, Timeout

from linkpilot.api.addresses import host_and_port, socket_path
from linkpilot.api.errors import ConflictError


def claim_socket(address: str, cleanup: ExitStack) -> None:
    """gRPC would unlink another server's Unix socket and take its place."""
    if path := socket_path(address):
        if not path.parent.is_dir():
            raise ConflictError(f"cannot listen on {address}: there is no folder {path.parent}")
        try:
            cleanup.enter_context(FileLock(f"{path}.lock", blocking=False))
        except Timeout:
            raise ConflictError(f"another server is listening on {address}") from None


def listen(
    server: grpc.aio.Server, address: str, credentials: grpc.ServerCredentials | None
) -> str:
    """Returns the address, with the port that was picked if it was 0."""
    # gRPC is content if it gets one of localhost's two addresses, which would let two servers in.
    if not socket_path(address) and host_and_port(address)[0] == "localhost":
        address = f"127.0.0.1:{host_and_port(address)[1]}"
    try:
        if credentials:
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise ConflictError(
            f"cannot listen on {address}: it is in use, or not this machine's to use"
        ) from None
    return address if socket_path(address) else f"{address.rpartition(':')[0]}:{port}"
