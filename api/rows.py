"""What goes into a step and what comes out, as columns."""

import warnings
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from linkpilot.api.columns import Ints, count_columns, float_column, id_column, int_column
from linkpilot.api.errors import InvalidError, RejectedRowsWarning


class Kind(IntEnum):
    """What an outcome's counts stand for."""

    FIRST = 0  # independent first transmissions
    RETRANSMISSION = 1  # flatters high rates, so it does not train by default
    DTX = 2  # the receiver missed the grant; does not train by default
    AGGREGATE = 3  # parts of one frame, which tend to fail together


class Flag(IntFlag):
    CREATED = 1  # the link is new: first use, or it expired
    EXPLORING = 2
    TARGET_UNREACHABLE = 4
    OFFLINE = 8  # set by a Client that got no reply: the arm is the link's last fallback


class Outcomes:
    """What was sent and what came back: counts, or else a loss such as latency.

    Each column is a list, an array, or one number for all rows. `arm` is the arm actually used,
    and `time_s` is when it was sent (default: now). An absent column is stored empty.
    """

    __slots__ = ("acks", "arm", "kind", "link", "loss", "nacks", "time_s")

    def __init__(
        self,
        link: ArrayLike,
        arm: ArrayLike | None = None,
        acks: ArrayLike | None = None,
        nacks: ArrayLike | None = None,
        *,
        loss: ArrayLike | None = None,
        time_s: ArrayLike | None = None,
        kind: ArrayLike | None = None,
    ) -> None:
        self.link = id_column("outcomes.link", link, arm, acks, nacks, loss)
        rows = len(self.link)
        if rows and arm is None:
            raise InvalidError("outcomes need the arm that was used")
        if rows and (loss is None) == (acks is None and nacks is None):
            raise InvalidError("outcomes need either acks and nacks, or loss, and not both")
        self.arm = int_column("outcomes.arm", arm, rows)
        self.acks, self.nacks = count_columns(acks, nacks, rows)
        self.loss = float_column("outcomes.loss", loss, rows)
        self.time_s = float_column("outcomes.time_s", time_s, rows)
        self.kind = int_column("outcomes.kind", kind, rows)

    def __len__(self) -> int:
        return len(self.link)


class Measurements:
    """Links' SNR in dB, or else their CQI. `time_s` is when it was taken (default: now)."""

    __slots__ = ("beam", "cqi", "link", "snr_db", "time_s")

    def __init__(
        self,
        link: ArrayLike,
        snr_db: ArrayLike | None = None,
        *,
        cqi: ArrayLike | None = None,
        beam: ArrayLike | None = None,
        time_s: ArrayLike | None = None,
    ) -> None:
        self.link = id_column("measurements.link", link, snr_db, cqi, beam)
        rows = len(self.link)
        if rows and (snr_db is None) == (cqi is None):
            raise InvalidError("measurements need either snr_db or cqi, and not both")
        self.snr_db = float_column("measurements.snr_db", snr_db, rows)
        self.cqi = int_column("measurements.cqi", cqi, rows)
        self.beam = int_column("measurements.beam", beam, rows)
        self.time_s = float_column("measurements.time_s", time_s, rows)

    def __len__(self) -> int:
        return len(self.link)


class Rejection(NamedTuple):
    row: int
    reason: str
    table: str  # "outcomes" or "measurements"


@dataclass(slots=True, eq=False)
class Decisions:
    """One decision per link asked about, in the same order."""

    schedule: Ints  # [link, n]: the next n arms; n is 1 unless a schedule was asked for
    fallback: Ints  # an arm that is safe to hold when no advice comes
    flags: NDArray[np.uint8]  # Flag bits
    rejected: tuple[Rejection, ...] = ()
    duplicate: bool = False  # a repeat of an earlier request: its feedback was skipped
    instance_id: int = 0  # changes when the server restarts; 0 when offline

    @property
    def arm(self) -> Ints:
        return self.schedule[:, 0]

    @property
    def created(self) -> NDArray[np.bool_]:
        return self._has(Flag.CREATED)

    @property
    def exploring(self) -> NDArray[np.bool_]:
        return self._has(Flag.EXPLORING)

    @property
    def target_unreachable(self) -> NDArray[np.bool_]:
        return self._has(Flag.TARGET_UNREACHABLE)

    @property
    def offline(self) -> NDArray[np.bool_]:
        return self._has(Flag.OFFLINE)

    def __len__(self) -> int:
        return len(self.fallback)

    def _has(self, flag: Flag) -> NDArray[np.bool_]:
        return (self.flags & int(flag)).astype(np.bool_)


def warn_of_rejected(decisions: Decisions, stacklevel: int) -> None:
    """`stacklevel` counts from the caller, as in `warnings.warn`."""
    # No row number or count: Python shows each distinct text once, and remembers it.
    _, reason, table = decisions.rejected[0]
    message = f"some {table} were rejected (see Decisions.rejected): {reason}"
    warnings.warn(message, RejectedRowsWarning, stacklevel=stacklevel + 1)
