"""A profile: the arms, the objective and the policy, under one name."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Only a name and the arms are needed. A pilot returns profiles with every default filled."""

    name: str

    # The arms: a preset, or rates, or labels alone.
    preset: str | None = None
    rates: Sequence[float] = ()  # what an ACK is worth, in any one unit; in any order
    labels: Sequence[str] = ()
    thresholds_db: Sequence[float] = ()  # error curves: the SNR at which each rate loses half
    groups: Sequence[int] = ()  # rates that share a width and stream count, and may fail together
    cqi_edges_db: Sequence[float] = ()  # the least SNR at which CQI 1, 2, ... is reported
    excluded_arms: Sequence[int] = ()  # never chosen, on any beam
    contended: bool = False  # a shared medium, where collisions hit every rate
    beams: int = 1  # arm = beam × rates + rate
    neighbours: Sequence[Sequence[int]] | None = None  # pairs of beams; None means adjacent ones

    policy: str | None = None
    # "goodput", "mean-cvar", or a distortion: "mean", "upper-tail", "lower-tail", "power",
    # "dual-power", "quadratic".
    objective: str | None = None
    max_outage: float | None = None  # goodput only
    objective_parameter: float | None = None  # distortions only

    # A horizon selects Param-UCB-M as published.
    horizon: int | None = None  # T
    grid_step: float | None = None  # ε; None follows the horizon
    forced_exploration: float | None = None  # ρ

    # Mean + CVaR.
    loss: str | None = None  # "reported", or from ACK/NACK: "shortfall" or "delivery-time"
    mean_weight: float | None = None
    cvar_weight: float | None = None
    cvar_level: float | None = None
    loss_floor: float | None = None  # no reported loss is below this
    moment_bound: float | None = None  # B in E|loss|^(1 + ε) <= B; selects the published class
    moment_epsilon: float | None = None

    learn_from_retransmissions: bool = False
    dtx_is_nack: bool = False
    seed: int | None = None

    @property
    def arm_count(self) -> int:
        """Of an expanded profile."""
        return len(self.labels) * self.beams

    def arm_label(self, arm: int) -> str:
        """Of an expanded profile."""
        beam, rate = divmod(arm, len(self.labels))
        return f"beam {beam} {self.labels[rate]}" if self.beams > 1 else self.labels[rate]
