"""What administration tells about links."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class LinkSummary:
    cell: str
    profile: str
    link: int
    decisions: int = 0
    acks: int = 0
    nacks: int = 0
    losses: int = 0  # outcomes that came as a loss
    outage: float | None = None  # since the link began; None before any feedback
    recent_outage: float | None = None  # over about the last 100 / max_outage transmissions
    goodput: float | None = None  # acknowledged rate per transmission
    last_arm: int | None = None
    idle_s: float = 0.0
    over_target: bool = False  # recent outage is above max_outage beyond sampling noise
    target_unreachable: bool = False


@dataclass(frozen=True, kw_only=True)
class ArmDetail:
    """Estimates are of the chance of an ACK or, under mean + CVaR, of that objective."""

    arm: int
    label: str
    allowed: bool = True
    count: float = 0.0  # outcomes that the policy still remembers
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None
    share: float = 0.0  # in the current mixture
    details: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LinkDetail:
    summary: LinkSummary
    arms: tuple[ArmDetail, ...] = ()
    details: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LinkPage:
    links: tuple[LinkSummary, ...] = ()
    next_page_token: str = ""  # empty after the last page
