"""Each link's last fallback arm, for when the server gives no reply."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from linkpilot.api.columns import NO_IDS, NO_INTS, Ids, Ints
from linkpilot.api.expansion import expand
from linkpilot.api.limits import MAX_ROWS
from linkpilot.api.presets import PRESET_NAMES
from linkpilot.api.profile import Profile
from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions, Flag
from linkpilot.api.safest import Safest, safest_first

_GENERATION_LINKS = 1_000_000
_UNKNOWN = -1


class _Column(NamedTuple):
    links: Ids = NO_IDS
    arms: Ints = NO_INTS


class _ArmsByLink:
    """The latest column stays as arrays, since most steps repeat its links.

    It is replaced whole, so that an interrupt cannot pair one step's links with another's arms.
    """

    def __init__(self) -> None:
        self._latest = _Column()
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(len(self._latest.links) or self._newer or self._older)

    def remember(self, links: Ids, arms: Ints) -> None:
        if links.tobytes() != self._latest.links.tobytes():
            self._settle()
        self._latest = _Column(links.copy(), arms.copy())

    def amend(self, links: list[int], arm: int) -> None:
        if links:
            self._settle()
            self._newer.update(dict.fromkeys(links, arm))

    def recall(self, links: Ids) -> Ints:
        if links.tobytes() == self._latest.links.tobytes():
            return self._latest.arms.copy()
        if not self:
            return np.full(len(links), _UNKNOWN)
        self._settle()
        newer, older = self._newer, self._older
        arms = [newer.get(link, older.get(link, _UNKNOWN)) for link in links.tolist()]
        self._latest = _Column(links.copy(), np.array(arms, np.int64))
        return self._latest.arms.copy()

    def _settle(self) -> None:
        if len(self._newer) > _GENERATION_LINKS:
            self._older, self._newer = self._newer, {}
        links, arms = self._latest
        self._newer.update(zip(links.tolist(), arms.tolist(), strict=True))
        self._latest = _Column()


class _Memory:
    """One (cell, profile)."""

    def __init__(self) -> None:
        self.fallback = _ArmsByLink()
        self.safest_allowed = _ArmsByLink()  # empty until some link is known to be limited
        self.unsent_resets = NO_IDS


class Fallbacks:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._memories: defaultdict[tuple[str, str], _Memory] = defaultdict(_Memory)
        self._safest: dict[str, int] = {}
        self._safest_first: dict[str, Ints] = {}
        self._lock = threading.RLock()  # a signal handler may step

    def note_profile(self, profile: Profile) -> None:
        if self._enabled:
            order = self._safest_first[profile.name] = safest_first(profile)
            self._safest[profile.name] = int(order[0])

    def note_safest(self, profile: str, safest: Safest | None) -> None:
        if safest is not None:
            self._safest[profile] = safest.arm

    def note_listed(self, safest_arms: Mapping[str, int]) -> None:
        """All else that is known may be newer than the list."""
        for profile, arm in safest_arms.items():
            self._safest.setdefault(profile, arm)

    def forget_profile(self, profile: str) -> None:
        with self._lock:
            self._safest.pop(profile, None)
            for key in [key for key in self._memories if key[1] == profile]:
                del self._memories[key]

    def note_reset(self, cell: str, profile: str, link: int) -> None:
        if self._enabled:
            with self._lock:
                self._memories[cell, profile].fallback.amend([link], _UNKNOWN)

    def note_allowed(self, cell: str, profile: str, link: int, arms: list[int] | None) -> None:
        """Given `arms`, the profile must have been noted."""
        if not self._enabled:
            return
        with self._lock:
            memory = self._memories[cell, profile]
            if arms is None:
                memory.safest_allowed.amend([link], _UNKNOWN)
                return
            order = self._safest_first[profile]
            memory.safest_allowed.amend([link], int(order[np.isin(order, arms).argmax()]))
            if memory.fallback.recall(np.array([link], np.uint64))[0] not in arms:
                memory.fallback.amend([link], _UNKNOWN)

    def with_unsent_resets(self, step: Step) -> Step:
        """Unlike feedback a reset must not be lost, or a new user inherits the old one's link."""
        with self._lock:
            memory = self._memories.get((step.cell, step.profile))
            if memory is None or len(memory.unsent_resets) == 0:
                return step
            unsent = np.setdiff1d(memory.unsent_resets, step.reset)
        return step._replace(reset=np.concatenate([step.reset, unsent])[:MAX_ROWS])

    def remember(self, step: Step, decisions: Decisions, safest: Safest | None) -> None:
        """Of a step that the server has answered."""
        self.note_safest(step.profile, safest)
        with self._lock:
            memory = self._memories[step.cell, step.profile]
            memory.fallback.amend(step.reset.tolist(), _UNKNOWN)
            if len(step.links):
                memory.fallback.remember(step.links, decisions.fallback)
                if safest is not None and len(safest.allowed_arms):
                    memory.safest_allowed.remember(step.links, safest.allowed_arms)
                elif safest is not None and memory.safest_allowed:
                    memory.safest_allowed.remember(step.links, np.full(len(step.links), _UNKNOWN))
            if len(memory.unsent_resets):
                memory.unsent_resets = np.setdiff1d(memory.unsent_resets, step.reset)

    def decide(self, step: Step) -> Decisions:
        """A link with no fallback gets its safest allowed arm."""
        with self._lock:
            memory = self._memories[step.cell, step.profile]
            if len(step.reset):
                memory.fallback.amend(step.reset.tolist(), _UNKNOWN)
                memory.unsent_resets = np.union1d(memory.unsent_resets, step.reset)
            arms = memory.fallback.recall(step.links)
            if (unknown := arms == _UNKNOWN).any():
                arms[unknown] = memory.safest_allowed.recall(step.links)[unknown]
        if (unknown := arms == _UNKNOWN).any():
            arms[unknown] = self._safest_arm(step.profile)
        flags = np.full(len(arms), Flag.OFFLINE, np.uint8)
        return Decisions(arms[:, None].repeat(step.schedule, axis=1), arms, flags)

    def knows(self, profile: str) -> bool:
        return profile in self._safest

    def _safest_arm(self, profile: str) -> int:
        if profile in self._safest:
            return self._safest[profile]
        if profile in PRESET_NAMES:
            return _safest_of_preset(profile)
        message = f"no server has yet described profile {profile!r}, so its links get arm 0"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return 0


@cache
def _safest_of_preset(name: str) -> int:
    return int(safest_first(expand(Profile(name=name, preset=name)))[0])
