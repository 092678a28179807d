"""What a policy is: one link's learning and choosing, for many links at once.

The caller owns the state and has checked every row, so kernels may trust slots, arms, counts
and times. Rows travel as record arrays because each array passed to numba costs about 0.1 µs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from linkpilot.policies.jit import inlined

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]
Blocked = NDArray[np.uint64]
"""uint64[link, ceil(arms / 64)]. A set bit bars an arm; at least one arm is always allowed."""
Barred = NDArray[np.uint64]
"""One link's row of that."""

OUTCOME = np.dtype(
    [
        ("slot", np.int64),  # the link's row in the state
        ("arm", np.int64),  # the arm used: maybe not the one advised, maybe a blocked one
        ("acks", np.int64),  # acks + nacks >= 1 unless the row is a loss; each at most 2**24
        ("nacks", np.int64),
        ("loss", np.float64),  # finite and at least the floor; NaN if the row holds counts
        ("time_s", np.float64),  # when sent: never after now_s, but in any order
        ("regret", np.float64),  # written by `observe`
        ("aggregate", np.bool_),  # the counts are parts of one frame, and share its fate
        ("retransmission", np.bool_),  # only if the profile learns from them
    ],
    align=True,
)

MEASUREMENT = np.dtype(
    [
        ("slot", np.int64),
        ("beam", np.int64),  # 0 without beams
        ("low_db", np.float64),  # an SNR has low == high; a CQI is an interval,
        ("high_db", np.float64),  # infinite on one side at either end of its table
        ("time_s", np.float64),  # when taken: never after now_s, but in any order
    ],
    align=True,
)

CHOICE = np.dtype(
    [
        ("slot", np.int64),  # given; a slot may repeat. `choose` writes the rest.
        ("fallback", np.int64),  # an allowed arm that is safe to hold without advice
        ("exploring", np.bool_),  # some chosen arm is there for what it teaches
        ("unreachable", np.bool_),  # no allowed arm can keep max_outage
    ],
    align=True,
)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """The arms and the objective. `api.Profile` documents the fields that share its names.

    Per-rate arrays describe one beam: arm = beam × len(rates) + rate. Rates need not be sorted
    or distinct, and are all 1 for plain labels.
    """

    rates: Floats
    thresholds_db: Floats | None = None
    groups: Ints | None = None
    contended: bool = False
    beams: int = 1
    neighbours: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))
    objective: str = "goodput"
    objective_parameter: float | None = None
    max_outage: float = 0.1
    horizon: int | None = None
    grid_step: float | None = None
    forced_exploration: float | None = None
    loss: str | None = None
    mean_weight: float = 1.0
    cvar_weight: float = 1.0
    cvar_level: float = 0.95
    loss_floor: float | None = None
    moment_bound: float | None = None
    moment_epsilon: float | None = None

    @property
    def arm_count(self) -> int:
        return len(self.rates) * self.beams


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """One link as its policy sees it. Arrays are [arm]; NaN means not known."""

    counts: Floats  # outcomes that the policy still remembers
    estimates: Floats  # of the chance of an ACK, or of the objective under mean + CVaR
    lower: Floats
    upper: Floats
    mixture: Floats
    details: dict[str, float] = field(default_factory=dict)  # such as snr_db
    arm_details: dict[str, Floats] = field(default_factory=dict)  # such as cvar_lower
    notes: tuple[str, ...] = ()  # what an operator should know, such as a contradicted bound


State = TypeVar("State", bound=tuple[NDArray[Any], ...])


class Policy(ABC, Generic[State]):
    """Built from a Problem, and holds nothing that it learns.

    State is a NamedTuple of C-contiguous arrays whose first axis is the link. It is all that a
    link remembers, random state included, and is checkpointed as it is. Its shapes may depend on
    the arms, but not on targets or weights: those change in place.

    `now_s` never runs backwards, but may stand still or leap years ahead.
    """

    plans_schedules = False  # if so, asking for a schedule in parts would give other arms
    scans_every_arm = True  # for each arm of a schedule

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def new_state(self, links: int) -> State:
        """Allocate rows for this many links. `reset` is called before a row is used."""

    @abstractmethod
    def reset(self, state: State, slots: Ints, seeds: NDArray[np.uint64], now_s: float) -> None:
        """Overwrite these rows with links that know nothing."""

    @abstractmethod
    def observe(self, state: State, blocked: Blocked, outcomes: Records, now_s: float) -> None:
        """Learn from OUTCOME rows, in time that does not grow with their counts.

        Write each row's `regret`: its addition to the link's estimated total shortfall from the
        best mixture, in rate (or loss) × transmissions. It may be negative, to correct the total.
        """

    def measure(self, state: State, measurements: Records, now_s: float) -> None:
        """Learn from MEASUREMENT rows. A policy with no channel model ignores them."""

    @abstractmethod
    def choose(
        self, state: State, blocked: Blocked, choices: Records, arms: Ints, hold: int, now_s: float
    ) -> None:
        """Fill CHOICE rows and `arms[row, n]`: each link's next n >= 1 arms, none blocked.

        Each arm will be used for `hold` transmissions.
        """

    @abstractmethod
    def explain(self, state: State, blocked: Blocked, slot: int, now_s: float) -> Explanation:
        """Describe a link without changing it."""

    def state_ranges(self) -> dict[str, tuple[float, float]]:
        """Inclusive bounds on each "array.field" that kernels use as an index.

        Stored state is checked against them before it reaches a kernel.
        """
        return {}

    def moment_bound_violations(self, state: State, slots: Ints) -> int:
        """How many of these links have seen losses that contradict the profile's bound."""
        return 0


def clear_rows(state: tuple[Records, ...], slots: Ints) -> None:
    """Zero the padding too, so that equal links are equal bytes."""
    for array in state:
        array[..., None].view(np.uint8)[slots] = 0


@inlined
def is_barred(barred: Barred, arm: int) -> bool:
    return bool((barred[arm >> 6] >> np.uint64(arm & 63)) & np.uint64(1))
