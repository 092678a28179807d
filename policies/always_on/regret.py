"""The running estimate of a link's regret, from its totals since the last change of channel."""

from linkpilot.policies.always_on.state import Record
from linkpilot.policies.interface import Barred, Floats, Records, is_barred
from linkpilot.policies.jit import borrowing, inlined
from linkpilot.policies.mixtures import BLOCKED

REGRET_PERIOD = 256.0  # transmissions
SETTLING_PERIODS = 16  # until then a large revision is put down to noise
LARGEST_REVISION = 0.06  # of the optimum, per transmission
_MOST_EXACT_TOTAL = 2.0**23  # float32 stops counting at twice this


@inlined
def is_due_to_count_regret(link: Record) -> bool:
    return bool(link["uncounted"] >= min(REGRET_PERIOD, link["total"] / 4))


@borrowing
def write_totals(arms: Records, barred: Barred, record: Floats) -> None:
    for index, arm in enumerate(arms):
        write_record(record, barred, index, float(arm["total_acks"]), float(arm["total"]))


@borrowing
def write_record(record: Floats, barred: Barred, arm: int, acks: float, pulls: float) -> None:
    """Fill an arm's column of the `record` that `distortions.shortfall` reads."""
    record[0, arm], record[1, arm] = pulls, acks / max(pulls, 1.0)
    record[2, arm] = BLOCKED if is_barred(barred, arm) else acks / (pulls + 1)


@borrowing
def book_regret(link: Record, arms: Records, regret: float, best: float) -> float:
    """Take a new estimate of the regret since the last change, and return what it adds.

    Revising the whole sum, with hindsight, stops early errors from staying in it. But a revision
    that is large against `best`, the optimum's value, means that the optimum itself has moved.
    """
    before, uncounted = float(link["regret"]), float(link["uncounted"])
    link["regret"], link["uncounted"] = regret, 0.0
    added = float(link["regret"]) - before
    is_settled = link["total"] > SETTLING_PERIODS * uncounted
    has_moved = is_settled and abs(added) > abs(best) * LARGEST_REVISION * link["total"]
    if has_moved:
        added *= uncounted / link["total"]
    if has_moved or link["total"] > _MOST_EXACT_TOTAL:
        clear_totals(link, arms)
    return added


@borrowing
def clear_totals(link: Record, arms: Records) -> None:
    link["regret"] = link["total"] = link["uncounted"] = 0.0
    for arm in arms:
        arm["total"] = arm["total_acks"] = 0.0
