"""One link as the tracker sees it."""

import numpy as np

from linkpilot.policies.interface import Blocked, Explanation, Floats, Records
from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.choosing import current_price
from linkpilot.policies.tracker.clock import keep_pace, uses_per_advice
from linkpilot.policies.tracker.floor import likely_floor
from linkpilot.policies.tracker.ladder import health
from linkpilot.policies.tracker.lanes import total
from linkpilot.policies.tracker.learnt import consult
from linkpilot.policies.tracker.network import SPACE
from linkpilot.policies.tracker.outlook import chance_of, outlook
from linkpilot.policies.tracker.state import TrackerState, link_at, threshold_db

_BOUND_DEVIATIONS = 2.0
_DETAILS = ("snr_db", "snr_deviation_db", "report_bias_db", "unavoidable_loss", "outage_price")
_SICK = 0.7


def explain_link(
    state: TrackerState,
    tuning: Records,
    ladder: Records,
    blocked: Blocked,
    now_s: float,
    mixture: Floats,
) -> Explanation:
    """`state` and `blocked` hold one link."""
    columns = np.empty((5, len(ladder)))
    # A copy, because the network may bring the link's character up to date.
    values = _describe(state.links.copy(), *state[1:], tuning, ladder, blocked, now_s, columns)
    estimates, lower, upper, healths, thresholds_db = columns
    details = dict(zip(_DETAILS, values, strict=True))
    if state.links["reports"][0] == 0:
        del details["report_bias_db"]
    sick = np.flatnonzero(healths < _SICK).tolist()
    return Explanation(
        counts=state.rungs["tried"][0, ladder["rung_of_arm"]].astype(np.float64),
        estimates=estimates,
        lower=lower,
        upper=upper,
        mixture=mixture,
        details=details,
        arm_details={"health": healths, "threshold_db": thresholds_db},
        notes=(f"arms {sick} fail more often than the SNR explains",) if sick else (),
    )


@kernel
def _describe(
    links: Records,
    rungs: Records,
    groups: Records,
    objective: Records,
    tuning: Records,
    ladder: Records,
    blocked: Blocked,
    now_s: float,
    columns: Floats,
) -> tuple[float, ...]:
    link = link_at(links, rungs, groups, objective, tuning, ladder, blocked, 0)
    own = link.own
    keep_pace(own, now_s)
    ahead_s = max(now_s + own.skew_s - own.bank_s, 0.0)
    price = current_price(link, uses_per_advice(own))
    space = np.empty(SPACE, np.int16)
    for column, optimism in enumerate((0.0, -_BOUND_DEVIATIONS, _BOUND_DEVIATIONS)):
        view = outlook(link, ahead_s, 1.0, optimism, 0.0)
        if not link.tuning.contended:
            view = consult(link, view, ahead_s, 1.0, price, space)[0]
        for rung in range(len(ladder)):
            arm, share = ladder[rung].arm, health(link.rungs[rung], link.tuning)
            columns[column, arm] = min(chance_of(link, view, rung), 1.0)
            columns[3, arm], columns[4, arm] = share, threshold_db(link, rung)
    seen = view.seen
    snr_db = total(own.weight * (seen.level + seen.fade))
    apart_db = seen.level + seen.fade - snr_db
    variance = seen.level_variance + 2 * seen.covariance + seen.fade_variance + apart_db * apart_db
    deviation_db = max(total(own.weight * variance), 0.0) ** 0.5
    return snr_db, deviation_db, total(own.weight * own.bias), likely_floor(own, link.tuning), price
