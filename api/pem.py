"""Certificates and keys, as the client and the server both read them."""

import ssl
from pathlib import Path

from linkpilot.api.errors import InvalidError


def read_pem(
    ca_file: str | Path | None, key_file: str | Path | None, cert_file: str | Path | None
) -> list[bytes | None]:
    """The files' contents. gRPC would report a bad one only as a failure to bind or connect."""
    files = (ca_file, key_file, cert_file)
    contents = [None if file is None else Path(file).read_bytes() for file in files]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca_file:
            problem = f"{ca_file} holds no PEM certificate"
            context.load_verify_locations(ca_file)
        if cert_file:
            problem = f"{cert_file} and {key_file} are not a PEM certificate and its unlocked key"
            context.load_cert_chain(cert_file, key_file, password="")
    except ssl.SSLError:
        raise InvalidError(problem) from None
    return contents
