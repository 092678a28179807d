"""Exceptions as gRPC status codes, and back."""

from grpc import StatusCode

from linkpilot.api import errors

_ERRORS: dict[StatusCode, type[errors.LinkpilotError]] = {
    StatusCode.INVALID_ARGUMENT: errors.InvalidError,
    StatusCode.NOT_FOUND: errors.NotFoundError,
    StatusCode.FAILED_PRECONDITION: errors.ConflictError,
    StatusCode.RESOURCE_EXHAUSTED: errors.LimitError,
    StatusCode.UNAUTHENTICATED: errors.AccessError,
    StatusCode.PERMISSION_DENIED: errors.AccessError,
    StatusCode.DEADLINE_EXCEEDED: errors.DeadlineError,
    StatusCode.UNAVAILABLE: errors.UnavailableError,
    StatusCode.CANCELLED: errors.UnavailableError,
}


def status_of(error: errors.LinkpilotError) -> StatusCode:
    codes = (code for code, kind in _ERRORS.items() if isinstance(error, kind))
    return next(codes, StatusCode.UNKNOWN)


def error_of(code: StatusCode, message: str | None) -> errors.LinkpilotError:
    # This is how a connection that a server or proxy tears down mid-call can surface.
    torn = code in (StatusCode.INTERNAL, StatusCode.UNKNOWN) and any(
        sign in (message or "") for sign in ("RST_STREAM", "Stream removed")
    )
    kind = errors.UnavailableError if torn else _ERRORS.get(code, errors.LinkpilotError)
    return kind(message or code.name)
