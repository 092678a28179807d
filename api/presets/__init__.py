"""Ready-made arms for NR, LTE and Wi-Fi."""

from functools import cache

from linkpilot.api.errors import InvalidError, suggestion
from linkpilot.api.presets.cellular import CELLULAR
from linkpilot.api.presets.preset import Preset
from linkpilot.api.presets.wifi import WIFI

_BUILDERS = CELLULAR | WIFI
PRESET_NAMES = _BUILDERS.keys()


@cache
def get_preset(name: str) -> Preset:
    if name not in _BUILDERS:
        hint = suggestion(name, PRESET_NAMES, "`linkpilot presets`")
        raise InvalidError(f"unknown preset {name[:100]!r}{hint}")
    return _BUILDERS[name]()


__all__ = ["PRESET_NAMES", "Preset", "get_preset"]
