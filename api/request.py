"""One step's arguments, checked once for the Client and the Engine alike."""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from numpy.typing import ArrayLike

from linkpilot.api.columns import NO_IDS, Ids, id_column
from linkpilot.api.errors import InvalidError
from linkpilot.api.limits import (
    MAX_COUNT,
    MAX_ROWS,
    MAX_SCHEDULE,
    MAX_SCHEDULED_ARMS,
    MAX_TIME_S,
    check_limit,
)
from linkpilot.api.rows import Measurements, Outcomes

Arguments = ParamSpec("Arguments")
Owner = TypeVar("Owner")
Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Step(NamedTuple):
    """`Pilot.step` documents the fields. Empty outcomes and measurements are None."""

    profile: str
    links: Ids
    outcomes: Outcomes | None
    measurements: Measurements | None
    reset: Ids
    time_s: float | None
    cell: str
    schedule: int
    hold: int
    source: str
    sequence: int


def checked_step(
    profile: str,
    links: ArrayLike = NO_IDS,
    *,
    outcomes: Outcomes | None = None,
    measurements: Measurements | None = None,
    reset: ArrayLike | None = None,
    time_s: float | None = None,
    cell: str = "",
    schedule: int = 1,
    hold: int = 1,
    source: str = "",
    sequence: int | None = None,
) -> Step:
    """Learn from feedback, then decide for `links`. See `Pilot.step`."""
    link_ids = id_column("links", links)
    reset_ids = NO_IDS if reset is None else id_column("reset", reset)
    if not (isinstance(profile, str) and isinstance(cell, str) and isinstance(source, str)):
        raise InvalidError("profile, cell and source must be text")
    if not (outcomes is None or isinstance(outcomes, Outcomes)):
        raise InvalidError(f"outcomes must be Outcomes, not {type(outcomes).__name__}")
    if not (measurements is None or isinstance(measurements, Measurements)):
        raise InvalidError(f"measurements must be Measurements, not {type(measurements).__name__}")
    outcome_rows = 0 if outcomes is None else len(outcomes.link)
    measurement_rows = 0 if measurements is None else len(measurements.link)
    rows = max(len(link_ids), len(reset_ids), outcome_rows, measurement_rows)
    if rows > MAX_ROWS:
        check_limit("rows per request", rows, MAX_ROWS)
    if (sequence is None) != (source == ""):
        raise InvalidError("source and sequence go together: give both, or neither")
    try:
        schedule, hold = operator.index(schedule), operator.index(hold)
        sequence = operator.index(sequence or 0)
        time_s = None if time_s is None else float(time_s)
    except (TypeError, ValueError, OverflowError):
        raise InvalidError(
            "time_s must be a number, and schedule, hold and sequence whole numbers"
        ) from None
    if time_s is not None and not -MAX_TIME_S <= time_s <= MAX_TIME_S:
        hint = "; is it in milliseconds, microseconds or nanoseconds?" * math.isfinite(time_s)
        raise InvalidError(
            f"time_s must be finite seconds within ±{MAX_TIME_S:g}, not {time_s}{hint}"
        )
    if not 0 <= sequence < 2**64:
        raise InvalidError("sequence must be from 0 to 2**64 - 1")
    if schedule != 1 or hold != 1:
        _check_plan(len(link_ids), schedule, hold)
    return Step(
        profile,
        link_ids,
        outcomes if outcome_rows else None,
        measurements if measurement_rows else None,
        reset_ids,
        time_s,
        cell,
        schedule,
        hold,
        source,
        sequence,
    )


def _check_plan(links: int, schedule: int, hold: int) -> None:
    if schedule < 1 or hold < 1:
        raise InvalidError(f"schedule and hold must be at least 1, not {schedule} and {hold}")
    check_limit("schedule length", schedule, MAX_SCHEDULE)
    check_limit("scheduled arms (links × schedule)", links * schedule, MAX_SCHEDULED_ARMS)
    check_limit("hold", hold, MAX_COUNT)


def method(
    build: Callable[Arguments, Request], send: Callable[[Owner, Request], Reply]
) -> Callable[Concatenate[Owner, Arguments], Reply]:
    """A method with the arguments of `build`, so that every pilot shares one signature."""

    def call(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Reply:
        return send(self, build(*args, **kwargs))

    signature = inspect.signature(build)
    owner = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    call.__doc__ = build.__doc__
    vars(call)["__signature__"] = inspect.Signature([owner, *signature.parameters.values()])
    return call
