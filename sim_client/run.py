"""Run a scenario against a pilot, from putting the profiles to the report."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from linkpilot.api import InvalidError, Pilot, UnavailableError
from linkpilot.api.limits import MAX_ROWS, MAX_SCHEDULE, check_name
from linkpilot.sim_client.contenders import Contender
from linkpilot.sim_client.controller import Controller
from linkpilot.sim_client.entrants import ENTRANTS, entered_profiles
from linkpilot.sim_client.guest import check_cell_is_free, own_profiles, unique_name
from linkpilot.sim_client.loop import RealTime, play
from linkpilot.sim_client.metrics import SimMetrics
from linkpilot.sim_client.notes import duration_text
from linkpilot.sim_client.report import Report, summarise
from linkpilot.sim_client.scenario import Scenario, check_between, whole_slots
from linkpilot.sim_client.tally import Tally


@dataclass(frozen=True, kw_only=True)
class Setting:
    """How the simulated controller calls the server."""

    policies: Sequence[str] = ()  # none means all that can serve the scenario
    name: str | None = None  # of profiles that outlast the run; None makes temporary ones
    cells: Sequence[str] = ()  # none means one of our own
    refresh_s: float = 0.0  # between calls; 0 is every slot
    real_time: bool = False
    metrics: bool = False  # keep `Run.metrics` up to date, which scores every slot twice


class Run:
    """A scenario without end waits for the server and outlives it. Set `stop` to end any run."""

    def __init__(self, scenario: Scenario, setting: Setting) -> None:
        self.scenario, self._setting = scenario, setting
        self._name = setting.name or unique_name("sim")
        self._cells = _checked_cells(setting.cells or [self._name])
        self._refresh_slots = _refresh_slots(scenario, setting.refresh_s)
        conditions = scenario.conditions
        self._profiles = entered_profiles(
            replace(scenario.arms, name=self._name),
            conditions.objective,
            setting.policies,
            conditions.max_outage,
            conditions.seed,
        )
        self.stop = threading.Event()
        self.tally = Tally(scenario)
        names = {policy: profile.name for policy, profile in self._profiles.items()}
        self.metrics = SimMetrics(self._cells, scenario.links, names)

    def play(self, pilot: Pilot, advance: Callable[[float], None] = lambda slots: None) -> None:
        self._check_cells(pilot)
        contenders = [*self._controllers(pilot), *self.scenario.baselines]
        wait = RealTime(self.stop) if self._setting.real_time else None
        with own_profiles(pilot, [*self._profiles.values()], keep=bool(self._setting.name)):
            for window in play(self.scenario, contenders, wait=wait, stop=self.stop):
                self.tally.add(window)
                if self._setting.metrics:
                    self.metrics.add(window)
                advance(window.slots.stop - window.slots.start)

    def report(self, links: slice = slice(None)) -> Report:
        report = summarise(self.scenario, list(self._profiles), self.tally, links)
        if self._refresh_slots == 1:
            return report
        period = duration_text(self._refresh_slots * self.scenario.slot_s)
        note = f"linkpilot is asked for a schedule every {period}; baselines decide in every slot."
        return replace(report, modelled=[*report.modelled, note])

    def _check_cells(self, pilot: Pilot) -> None:
        while True:
            try:
                for cell in self._cells:
                    check_cell_is_free(pilot, cell, [f"{self._name}-{each}" for each in ENTRANTS])
                return
            except UnavailableError:
                if self.scenario.slots is not None or self.stop.wait(0.5):
                    raise

    def _controllers(self, pilot: Pilot) -> list[Contender]:
        contenders = []
        for policy, profile in self._profiles.items():
            on_miss = partial(self.metrics.miss, policy) if self.scenario.slots is None else None
            links = self.scenario.links
            chooser = Controller(pilot, profile, self._cells, links, self._refresh_slots, on_miss)
            contenders.append(Contender(policy, policy, chooser))
        return contenders


def _checked_cells(cells: Sequence[str]) -> Sequence[str]:
    for cell in cells:
        check_name("--cell", cell)
        if not cell:
            raise InvalidError("--cell needs a name: the default cell is for real links")
    if len(set(cells)) < len(cells):
        raise InvalidError("--cell names the same cell twice")
    return cells


def _refresh_slots(scenario: Scenario, refresh_s: float) -> int:
    most_slots = min(MAX_SCHEDULE, MAX_ROWS // (scenario.links * scenario.arms.beams))
    check_between("--refresh", refresh_s, 0, most_slots * scenario.slot_s)
    return max(whole_slots(refresh_s, scenario.slot_s), 1)
