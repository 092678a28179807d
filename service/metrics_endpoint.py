"""Serves metrics over HTTP. Beyond loopback it takes the same TLS and tokens as the hot path."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, make_wsgi_app, start_http_server

from linkpilot.api.addresses import host_and_port, is_local
from linkpilot.api.errors import ConflictError
from linkpilot.service.access import Access
from linkpilot.service.settings import Settings


@contextmanager
def serving_metrics(
    registry: CollectorRegistry, settings: Settings, access: Access
) -> Iterator[str]:
    """Yields the address, with the port that was picked if it was 0."""
    host, port = host_and_port(settings.metrics)
    guarded = not is_local(settings.metrics)
    tls: dict[str, Any] = {}
    if guarded and settings.tls_cert_file:
        tls = {
            "certfile": settings.tls_cert_file,
            "keyfile": settings.tls_key_file,
            "client_cafile": settings.client_ca_file,
            "client_auth_required": settings.client_ca_file is not None,
        }
    try:
        # It shows an empty registry until the guard is in place.
        server, _ = start_http_server(port, host, CollectorRegistry(), **tls)
    except OSError as error:
        raise ConflictError(
            f"cannot serve metrics on {settings.metrics}: {error.strerror}; see --metrics"
        ) from None
    show_metrics = make_wsgi_app(registry)

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if guarded and access.refusal("/metrics", environ.get("HTTP_AUTHORIZATION", "")):
            start_response("401 Unauthorized", [("WWW-Authenticate", "Bearer")])
            return []
        body: Iterable[bytes] = show_metrics(environ, start_response)
        return body

    server.set_app(app)
    try:
        yield f"{settings.metrics.rpartition(':')[0]}:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
