"""The simulated radio controller: a Chooser that asks linkpilot, as a user's would."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from linkpilot.api import (
    Decisions,
    Measurements,
    NotFoundError,
    Outcomes,
    Pilot,
    Profile,
    UnavailableError,
)
from linkpilot.api.columns import Ints
from linkpilot.sim_client.contenders import Feedback


class Controller:
    """Shares its links evenly among `cells`, and calls once per cell every `refresh_slots`.

    Given `on_miss` and a Client that falls back, it outlives the server: it puts its profile
    again if that was lost, and tells `on_miss` the cell of every step that got no decisions.
    """

    def __init__(
        self,
        pilot: Pilot,
        profile: Profile,
        cells: Sequence[str],
        links: int,
        refresh_slots: int = 1,
        on_miss: Callable[[str], None] | None = None,
    ) -> None:
        self._pilot, self._profile, self._on_miss = pilot, profile, on_miss
        self._cells = dict(zip(cells, link_groups(links, len(cells)), strict=True))
        self._links = np.arange(links, dtype=np.uint64)
        self._schedule = np.zeros((links, refresh_slots), np.int64)

    def restart(self) -> None:
        self._news: list[Feedback] = []
        self._slots = 0
        self._to_reset = set(self._cells)

    def step(self, feedback: Feedback | None, time_s: float) -> Ints:
        if feedback is not None:
            self._news.append(feedback)
        turn = self._slots % self._schedule.shape[1]
        self._slots += 1
        if turn == 0:
            for cell in self._cells:
                self._refresh(cell, time_s)
            self._news.clear()
        return self._schedule[:, turn].copy()

    def _refresh(self, cell: str, time_s: float) -> None:
        own = self._cells[cell]
        try:
            decisions = self._ask(cell, own, time_s)
        except NotFoundError:
            if self._on_miss is None:
                raise
            with suppress(UnavailableError):  # the server came back without its state
                self._pilot.put_profile(self._profile)
            self._on_miss(cell)
            return
        self._schedule[own] = decisions.schedule
        if decisions.instance_id:
            self._to_reset.discard(cell)
        elif self._on_miss:
            self._on_miss(cell)

    def _ask(self, cell: str, own: slice, time_s: float) -> Decisions:
        return self._pilot.step(
            self._profile.name,
            self._links[own],
            outcomes=self._outcomes(own) if self._news else None,
            measurements=self._measurements(own),
            reset=self._links[own] if cell in self._to_reset else None,
            time_s=time_s,
            cell=cell,
            schedule=self._schedule.shape[1],
        )

    def _outcomes(self, own: slice) -> Outcomes:
        heard = np.array([each.heard[own] for each in self._news])
        slot, link = heard.nonzero()
        links, sent_s = self._links[own][link], np.array([each.sent_s for each in self._news])[slot]
        arms = np.array([each.arms[own] for each in self._news])[heard]
        results = np.array([each.results[own] for each in self._news])[heard]
        if results.dtype == np.bool_:
            return Outcomes(links, arms, results, ~results, time_s=sent_s)
        return Outcomes(links, arms, loss=results, time_s=sent_s)

    def _measurements(self, own: slice) -> Measurements | None:
        news = [
            (each.sent_s, each.reports_db[own])
            for each in self._news
            if each.reports_db is not None
        ]
        if not news:
            return None
        taken_s, reports_db = map(np.array, zip(*news, strict=True))
        slot, link, beam = reported = np.nonzero(~np.isnan(reports_db))
        beams = beam if self._profile.beams > 1 else None
        links = self._links[own][link]
        return Measurements(links, reports_db[reported], beam=beams, time_s=taken_s[slot])


def link_groups(links: int, groups: int) -> list[slice]:
    return [slice(links * at // groups, links * (at + 1) // groups) for at in range(groups)]
