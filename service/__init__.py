"""The Engine, and the gRPC server around it."""

from linkpilot.service.engine import Engine
from linkpilot.service.limits import Limits

__all__ = ["Engine", "Limits"]
