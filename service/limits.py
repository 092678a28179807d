"""Limits and lifetimes that an operator can set."""

from dataclasses import dataclass, fields

from linkpilot.api.errors import InvalidError


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_profiles: int = 256
    max_cells: int = 4_096
    max_links: int = 2_000_000
    max_memory_mb: int = 4_096  # of link state, in all
    max_streams: int = 1_024  # open at once; other calls in progress may number as many again
    max_labelled_cells: int = 64  # (cell, profile) pairs with metric labels of their own
    link_idle_s: float = 600.0  # on the cell's clock
    cell_idle_s: float = 86_400.0  # on the server's clock

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(Limits)):
            value = getattr(self, name)
            if not 0 < value <= 1e9:
                raise InvalidError(f"{name} must be above 0 and at most 1e9, not {value}")
