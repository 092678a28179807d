"""The beam tracker's constants, and what all links of a profile share."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from linkpilot.policies.interface import Floats, Ints, Problem, Records
from linkpilot.policies.tracker.lanes import LANES, LANES_FIELD

# Fitted by benchmarks/fit_beams. Rates are per second, before a link scales them to its user.
FITTED = {
    "curve_db": 0.48,  # scale of the logistic curve that beliefs expect ACKs to follow
    "curve_fading": 0.25,  # added to it for each dB of the serving beam's fading
    "report_db": 1.3,  # deviation of a report from a beam's level
    "stray_loss": 0.00752,  # that no SNR explains
    "count_sharing": 0.0634,  # correlation between the transmissions of one row
    "blur_hz": 16.7,  # dB² that a beam's level wanders
    "forget_hz": 1.52,  # a resting beam is drawn afresh
    "strays": 2.04,  # beams that are then expected to hold a reflection
    "stray_below_db": 17.7,  # the best level
    "stray_db": 6.06,  # deviation
    "fall_hz": 1.37,  # the serving beam is blocked
    "fall_below_db": 17.5,
    "fall_db": 5.16,  # deviation
    "revisit_hz": 0.208,  # a path comes back to a beam that has served
    "familiar_below_db": 1.0,
    "familiar_db": 2.0,
    "familiar_fading": 0.5,  # added to that deviation for each dB of fading
    "refade_hz": 25.0,  # added to `revisit_hz` on a link with deep fades, which pass by themselves
    "refade_db": 3.0,  # fades of this deviation count as half deep
    "haste_hz": 20.0,  # a link that gets nothing through cares for no longer a rest than 1 / this
    "fading_loyalty": 0.02,  # added to `loyalty` for each dB of fading
    "first_db": 7.0,  # deviation of a new link's paths
    "first_below_top_db": 10.0,  # and their level
    "first_paths": 3.0,
    "speed_decay_hz": 0.5,
    "travel": 2.0,  # how far the user's speed is expected to carry a lost path
    "speed_steps": 0.2,  # share of that speed that is added to `step_hz`
    "fade_share": 0.7,  # of the serving beam's fade, that counts when beams are compared
    "trail_doubt": 0.1,  # a lost probe thins the trail on its beam by this much
    "habit_gain_hz": 12.7,  # serving makes a beam familiar
    "habit_hz": 0.109,  # and that is forgotten
    "trust_hz": 44.1,  # its belief is replaced by the one-beam tracker's
    "step_hz": 0.76,  # the serving path moves to a neighbour
    "leap_hz": 0.148,  # or to any beam
    "restless_db": 1.47,  # a serving beam this far below its peak makes both twice as likely
    "moved_db": 1.68,  # deviation of a path's level on its next beam
    "moved_below_db": 2.41,  # and how far below its peak that level is expected
    "peak_hz": 0.187,  # the serving path's peak is forgotten
    "peak_reach_db": 6.29,  # the most that it can be above the level
    "best_hz": 0.274,  # the best level is forgotten
    "lost_db": 3.43,  # a link this far below its best level has lost that path
    "return_hz": 1.76,  # a lost path clears
    "spread_hz": 5.34,  # and meanwhile moves to a neighbour
    "scatter_hz": 0.165,  # or to any beam
    "adaptation": 0.538,  # how fast a link scales these rates to what it finds
    "report_adaptation": 0.0323,  # the same for reports, which choose what they show
    "ranking_trust": 8.62,  # odds that a beam left out of a report of the strongest is weaker
    "turning": 1.0,  # how likely the beam just left is to be next, beside other neighbours
    "returned_db": 0.928,  # deviation of a lost path's level when it is back
    "returned_below_db": 0.961,
    "tracked_db": 0.561,  # added to the deviation of the one-beam tracker's level
    "same_path_db": 2.5,  # a neighbour this near the tracked level keeps the bank
    "handover_share": 0.248,  # of the difference, that the bank's level then moves by
    "handover_variance": 0.216,  # share of the belief's variance that is then added to it
    "eagerness": 0.437,  # share of a beam's rest over which news of it is expected to pay
    "longest_rest_s": 0.242,
    "search_eagerness": 3.48,  # multiplies the eagerness of a link that is getting nothing through
    "hush": 0.115,  # share of a beam's rest that a probe of its neighbour undoes
    "ambition": 0.0897,  # a probe aims this share of the way to the expected improvement
    "price_share": 0.678,  # of the price of an outage, that choices of beam heed
    "loyalty": 0.034,  # a beam must be worth this much more to take over
    "seat_variance": 0.972,  # share of a belief's variance that the one-beam tracker starts from
    "seat_below_db": 0.417,
    "report_variance": 0.7,  # dB²: of the SNR just after a report
    "report_ageing_hz": 30.0,  # dB² added to that
    "fallen_db": 8.62,  # a belief this far below the one-beam tracker's overrules it
}

_TABLES = ("snr_db", "goodput", "usable")
_FROM_PROBLEM = ("bin_db", "lowest_db", "highest_db", "leap_share")
BEAM_TUNING = np.dtype(
    [
        *((name, LANES_FIELD) for name in _TABLES),
        *((name, np.float64) for name in (*FITTED, *_FROM_PROBLEM)),
    ],
    align=True,
)

# The lowest bin stands for every SNR that is of no use, and the highest for all that are ample.
_BELOW_LADDER_DB = 3.5
_ABOVE_LADDER_DB = 3.5
_VALUE_CURVE_DB = 0.7


def build_beam_tuning(problem: Problem, ladder: Records, constants: Mapping[str, float]) -> Records:
    """One BEAM_TUNING record."""
    tuning = np.zeros(1, BEAM_TUNING)
    for name, value in constants.items():
        tuning[name] = value
    thresholds_db: Floats = ladder["threshold_db"]
    lowest_db = thresholds_db.min() - _BELOW_LADDER_DB
    highest_db = thresholds_db.max() + _ABOVE_LADDER_DB
    snr_db, tuning["bin_db"] = np.linspace(lowest_db, highest_db, LANES, retstep=True)
    success = expit((snr_db[:, None] - thresholds_db) / _VALUE_CURVE_DB)
    success[0] = 0
    tuning["snr_db"], tuning["lowest_db"], tuning["highest_db"] = snr_db, lowest_db, highest_db
    tuning["goodput"] = (success * ladder["rate"]).max(axis=1)
    tuning["usable"] = success.max(axis=1)
    # With no neighbours declared, the moves that would have been steps are leaps.
    tuning["leap_share"] = len(problem.neighbours) == 0
    return tuning


def build_neighbours(problem: Problem) -> Ints:
    """[beam, 0] is how many neighbours a beam has, and they follow in its row."""
    pairs = np.unique(np.vstack([problem.neighbours, problem.neighbours[:, ::-1]]), axis=0)
    counts = np.bincount(pairs[:, 0], minlength=problem.beams)
    table = np.zeros((problem.beams, 1 + counts.max()), np.int64)
    table[:, 0] = counts
    table[:, 1:][np.arange(counts.max()) < counts[:, None]] = pairs[:, 1]
    return table
