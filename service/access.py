"""Who may connect, and who may call what."""

import hmac
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc

from linkpilot.api.addresses import is_local
from linkpilot.api.errors import InvalidError
from linkpilot.api.pem import read_pem
from linkpilot.service.settings import OFF, Settings

_SHORTEST_TOKEN = 16
_HEALTH = "/grpc.health.v1.Health/"
_ADMIN = ("/linkpilot.v1.AdminService/", "/linkpilot.v1.BackupService/")


class Access:
    """Raises if the settings would let a stranger in."""

    def __init__(self, settings: Settings) -> None:
        self._tokens = _read_tokens(settings.token_file, "LINKPILOT_TOKEN")
        self._admin_tokens = _read_tokens(settings.admin_token_file, "LINKPILOT_ADMIN_TOKEN")
        self.credentials = _credentials(settings)
        self.has_tokens = bool(self._tokens or self._admin_tokens)
        missing = []
        if self.credentials is None:
            missing.append("encryption (--tls-cert-file, --tls-key-file)")
        if not (self._tokens or settings.client_ca_file):
            missing.append("authentication (--token-file or --client-ca-file)")
        for address in (*settings.listen, settings.metrics):
            if address != OFF and not is_local(address) and missing and not settings.insecure:
                raise InvalidError(
                    f"refusing to listen on {address}, beyond loopback, without "
                    f"{' and '.join(missing)}; --insecure overrides this"
                )

    def refusal(self, rpc: str, authorization: str | bytes) -> tuple[grpc.StatusCode, str] | None:
        """Why a call with this header is refused, if it is. Health checks need no token."""
        offered = authorization.encode() if isinstance(authorization, str) else authorization
        if rpc.startswith(_HEALTH) or _is_among(offered, self._admin_tokens):
            return None
        if self._tokens and not _is_among(offered, self._tokens):
            return grpc.StatusCode.UNAUTHENTICATED, "the bearer token is missing or wrong"
        if self._admin_tokens and rpc.startswith(_ADMIN):
            return grpc.StatusCode.PERMISSION_DENIED, "administration needs the admin token"
        return None


class TokenInterceptor(grpc.aio.ServerInterceptor):
    """Refuses a call from its headers, before any message of it is read."""

    def __init__(self, access: Access) -> None:
        self._access = access

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        authorization = dict(handler_call_details.invocation_metadata).get("authorization", "")
        refusal = self._access.refusal(handler_call_details.method, authorization)
        if refusal is None:
            return await continuation(handler_call_details)

        async def refuse(_: object, context: Any) -> None:
            await context.abort(*refusal)

        return grpc.stream_stream_rpc_method_handler(refuse)


def _is_among(offered: bytes, tokens: list[bytes]) -> bool:
    scheme, _, token = offered.partition(b" ")
    return scheme.lower() == b"bearer" and any(hmac.compare_digest(token, each) for each in tokens)


def _read_tokens(file: Path | None, variable: str) -> list[bytes]:
    """One token a line, so that a new one can be added before the old one goes."""
    if file is None and variable not in os.environ:
        return []
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file else os.environ[variable]
    tokens = [line.strip() for line in text.splitlines() if line.strip()]
    if not tokens or not all(
        len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()
        for token in tokens
    ):
        raise InvalidError(
            f"{file or variable} must hold tokens of at least {_SHORTEST_TOKEN} ASCII characters"
        )
    return [token.encode() for token in tokens]


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    files = (settings.client_ca_file, settings.tls_key_file, settings.tls_cert_file)
    if not any(files):
        return None
    if not (settings.tls_key_file and settings.tls_cert_file):
        raise InvalidError("TLS needs both --tls-cert-file and --tls-key-file")
    client_ca, key, chain = read_pem(*files)
    return grpc.ssl_server_credentials([(key or b"", chain or b"")], client_ca, bool(client_ca))
