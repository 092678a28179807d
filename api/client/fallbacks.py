"""Each link's last fallback arm, for when the server gives no reply."""

import threading
from collections import defaultdict

import numpy as np

from linkpilot.api.columns import NO_IDS, NO_INTS, Ids, Ints
from linkpilot.api.limits import MAX_ROWS
from linkpilot.api.profile import Profile
from linkpilot.api.request import Step
from linkpilot.api.rows import Decisions, Flag

_GENERATION_LINKS = 1_000_000


class _Memory:
    """One (cell, profile). The latest reply stays as arrays: most steps repeat its links."""

    def __init__(self) -> None:
        self.links, self.arms = NO_IDS, NO_INTS
        self.newer: dict[int, int] = {}
        self.older: dict[int, int] = {}
        self.safest: dict[int, int] = {}  # of links whose arms this client has limited
        self.unsent_resets = NO_IDS

    def remember(self, links: Ids, arms: Ints) -> None:
        if links.tobytes() != self.links.tobytes():
            self.settle()
            self.links = links.copy()
        self.arms = arms.copy()

    def settle(self) -> None:
        if len(self.newer) > _GENERATION_LINKS:
            self.older, self.newer = self.newer, {}
        self.newer.update(zip(self.links.tolist(), self.arms.tolist(), strict=True))
        self.links, self.arms = NO_IDS, NO_INTS

    def recall(self, links: list[int], default: int) -> list[int]:
        self.settle()
        return [self.newer.get(link, self.older.get(link, default)) for link in links]


class Fallbacks:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._memories: defaultdict[tuple[str, str], _Memory] = defaultdict(_Memory)
        self._safest_first: dict[str, list[int]] = {}
        self._lock = threading.Lock()

    def note_profile(self, profile: Profile) -> None:
        if not self._enabled:
            return
        keys = profile.thresholds_db or profile.rates or [0.0] * len(profile.labels)
        arms = sorted(set(range(len(keys))) - set(profile.excluded_arms), key=keys.__getitem__)
        self._safest_first[profile.name] = [
            beam * len(keys) + arm for arm in arms for beam in range(profile.beams)
        ]

    def note_allowed(self, cell: str, profile: str, link: int, arms: list[int]) -> None:
        if not self._enabled:
            return
        allowed = set(arms)
        with self._lock:
            memory = self._memories[cell, profile]
            safest = (arm for arm in self._safest_first.get(profile, ()) if arm in allowed)
            if len(memory.safest) >= _GENERATION_LINKS:
                del memory.safest[next(iter(memory.safest))]
            memory.safest[link] = next(safest, min(arms))
            if memory.recall([link], -1)[0] not in allowed:
                memory.newer[link] = memory.safest[link]

    def with_unsent_resets(self, step: Step) -> Step:
        """Unlike feedback a reset must not be lost, or a new user inherits the old one's link."""
        with self._lock:
            memory = self._memories.get((step.cell, step.profile))
            if memory is None or len(memory.unsent_resets) == 0:
                return step
            unsent = np.setdiff1d(memory.unsent_resets, step.reset)
        return step._replace(reset=np.concatenate([step.reset, unsent])[:MAX_ROWS])

    def remember(self, step: Step, decisions: Decisions) -> None:
        """Of a step that the server has answered."""
        with self._lock:
            memory = self._memories[step.cell, step.profile]
            if len(step.links):
                memory.remember(step.links, decisions.fallback)
            if len(memory.unsent_resets):
                memory.unsent_resets = np.setdiff1d(memory.unsent_resets, step.reset)

    def decide(self, step: Step) -> Decisions:
        """A link never heard of gets the profile's safest arm, or else arm 0."""
        default = self._safest_first.get(step.profile, [0])[0]
        with self._lock:
            memory = self._memories[step.cell, step.profile]
            memory.settle()
            for link in step.reset.tolist():
                memory.newer[link] = memory.safest.get(link, default)
            memory.unsent_resets = np.union1d(memory.unsent_resets, step.reset)
            recalled = memory.recall(step.links.tolist(), default)
        arms = np.array(recalled, np.int64)
        flags = np.full(len(arms), Flag.OFFLINE, np.uint8)
        return Decisions(arms[:, None].repeat(step.schedule, axis=1), arms, flags)
