"""Limits that are part of the contract. Those an operator can set are in `service.Limits`."""

from linkpilot.api.errors import InvalidError, LimitError

MAX_ARMS = 16_384
MAX_BEAMS = 512
MAX_NAME_BYTES = 128
MAX_ROWS = 131_072  # in each of a step's links, outcomes, measurements and resets
MAX_SCHEDULE = 1_024
MAX_SCHEDULED_ARMS = 1_048_576  # links × schedule length
MAX_COUNT = 2**24  # acks or nacks in a row, and hold; float32 counts exactly up to here
MAX_LOSS = 1e30  # leaves room to square a loss, and to store it as float32
MAX_SNR_DB = 200.0
MAX_TIME_S = 1e11  # Unix time fits; the same in milliseconds is caught as a mistake
USUAL_PAGE = 100
MAX_PAGE = 256  # a larger page is cut to this, so that a listing never holds decisions up
MAX_MESSAGE_BYTES = 16 * 2**20  # fits MAX_ROWS with every column


def check_limit(what: str, amount: float, limit: float) -> None:
    if amount > limit:
        raise LimitError(f"{what}: {amount:,} is over the limit of {limit:,}")


def check_name(what: str, name: str) -> None:
    if not isinstance(name, str):
        raise InvalidError(f"{what} must be text, not {type(name).__name__}")
    check_limit(f"bytes in {what}", len(name.encode(errors="replace")), MAX_NAME_BYTES)
    if not name.isprintable():
        raise InvalidError(f"{what} {name!r} holds a control character")
