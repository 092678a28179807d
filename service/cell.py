"""A base station or access point: a clock, retry records, and a table of links per profile."""

import math

from linkpilot.api.request import Step
from linkpilot.service.clock import Clock
from linkpilot.service.retries import Retries
from linkpilot.service.screening import newest_time_s
from linkpilot.service.table import Table


class Cell:
    def __init__(self, name: str, server_s: float) -> None:
        self.name = name
        self.clock = Clock()
        self.retries = Retries()
        self.tables: dict[str, Table] = {}
        self.called_s = server_s  # the last step, on the server's clock; `clock` is as of then

    def current_clock(self, server_s: float) -> Clock:
        return self.clock.after(server_s - self.called_s)

    def clock_for(self, step: Step, server_s: float, longest_leap_s: float) -> Clock:
        """The clock as this step would leave it."""
        if step.time_s is not None:
            return self.clock.at(step.time_s, longest_leap_s)
        newest_s = -math.inf
        for rows in (step.outcomes, step.measurements):
            if rows is not None and len(rows.time_s):
                newest_s = max(newest_s, newest_time_s(rows.time_s))
        if newest_s > -math.inf:
            return self.clock.at_newest_row(newest_s, longest_leap_s)
        return self.current_clock(server_s)
