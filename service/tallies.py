"""Running totals for metrics, under a bounded set of labels."""

import numpy as np

from linkpilot.service.ledger import Total
from linkpilot.service.screening import Verdict

OTHER_CELLS = "(other)"


class Tally:
    def __init__(self, cell_label: str, arm_count: int) -> None:
        self.cell_label = cell_label
        self.totals = np.zeros(len(Total))
        self.verdicts = np.zeros(len(Verdict), np.int64)
        self.arm_choices = np.zeros(arm_count, np.int64)

    def add(self, other: "Tally") -> None:
        self.totals += other.totals
        self.verdicts += other.verdicts
        self.arm_choices += other.arm_choices


class Tallies:
    """The first cells get a tally each, per profile. Later ones share one."""

    def __init__(self, max_labelled_cells: int) -> None:
        self.by_labels: dict[tuple[str, str], Tally] = {}
        self._max_labelled_cells = max_labelled_cells

    def get(self, cell: str, profile: str, arm_count: int) -> Tally:
        if (cell, profile) not in self.by_labels:
            if len(self.by_labels) >= self._max_labelled_cells:
                cell = OTHER_CELLS
            self.by_labels.setdefault((cell, profile), Tally(cell, arm_count))
        return self.by_labels[cell, profile]

    def drop(self, *, cell: str | None = None, profile: str | None = None) -> None:
        self.by_labels = {
            labels: tally
            for labels, tally in self.by_labels.items()
            if labels[1] != profile and (labels[0] != cell or cell == OTHER_CELLS)
        }
