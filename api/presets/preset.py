"""The arms of one radio standard."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Preset:
    """`Profile` documents each field."""

    rates: tuple[float, ...]
    labels: tuple[str, ...]
    thresholds_db: tuple[float, ...]
    groups: tuple[int, ...] = ()
    cqi_edges_db: tuple[float, ...] = ()
    excluded_arms: tuple[int, ...] = ()
    contended: bool = False
