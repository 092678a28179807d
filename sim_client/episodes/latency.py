"""Episodes in which an arm is a path, and a packet meets a latency."""

import numpy as np

from linkpilot.api.columns import Floats, Ints
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.sim_client.episodes.base import Episode, Frame, Score, pick


class LatencyEpisode(Episode):
    """From latency[slot, link, path]. The oracle keeps to the path with the least mean + CVaR."""

    def __init__(self, frame: Frame, latency: Floats, risk: MeanCvar) -> None:
        super().__init__(frame)
        self._latency = latency
        self._cvar_level = risk.level
        paths = latency[frame.counted].T
        means, cvars = np.array([(path.mean(), self._tail(path, path).mean()) for path in paths]).T
        objective = risk.mean_weight * means + risk.cvar_weight * cvars
        self._gaps = objective - objective.min()

    def results(self, slot: int, arms: Ints) -> Floats:
        return np.asarray(self._latency[slot, self._link, arms])

    def score(self, slots: slice, arms: Ints) -> Score:
        latency = pick(self._latency[slots], arms)
        return {
            "latency": latency,
            "cvar": self._tail(latency, latency[self.frame.counted[slots]]),
            "regret": self._gaps[arms],
            "best_path_share": (self._gaps[arms] == 0).astype(np.float64),
        } | {path_share(path): (arms == path) * 1.0 for path in range(len(self._gaps))}

    def oracle_score(self, slots: slice) -> Score:
        return self.score(slots, np.full(self.frame.position[slots].shape, self._gaps.argmin()))

    def _tail(self, latency: Floats, sample: Floats) -> Floats:
        """Rockafellar and Uryasev's form, whose mean over the sample is the sample's CVaR."""
        edge = np.quantile(sample, self._cvar_level, method="inverted_cdf")
        return np.asarray(edge + np.maximum(latency - edge, 0) / (1 - self._cvar_level))


def path_share(path: int) -> str:
    """The name of the quantity that is 1 where this path was chosen."""
    return f"path_{path}"
