"""The contract as Python types, and the Client. Imports neither numba nor scipy."""

from linkpilot.api.client.asynchronous import AsyncClient
from linkpilot.api.client.blocking import Client
from linkpilot.api.errors import (
    AccessError,
    ConflictError,
    DeadlineError,
    InvalidError,
    LimitError,
    LinkpilotError,
    NotFoundError,
    RejectedRowsWarning,
    UnavailableError,
)
from linkpilot.api.links import ArmDetail, LinkDetail, LinkPage, LinkSummary
from linkpilot.api.pilot import Pilot
from linkpilot.api.presets import PRESET_NAMES, Preset, get_preset
from linkpilot.api.profile import Profile
from linkpilot.api.rows import Decisions, Flag, Kind, Measurements, Outcomes, Rejection

__all__ = [
    "PRESET_NAMES",
    "AccessError",
    "ArmDetail",
    "AsyncClient",
    "Client",
    "ConflictError",
    "DeadlineError",
    "Decisions",
    "Flag",
    "InvalidError",
    "Kind",
    "LimitError",
    "LinkDetail",
    "LinkPage",
    "LinkSummary",
    "LinkpilotError",
    "Measurements",
    "NotFoundError",
    "Outcomes",
    "Pilot",
    "Preset",
    "Profile",
    "RejectedRowsWarning",
    "Rejection",
    "UnavailableError",
    "get_preset",
]
