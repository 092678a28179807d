"""The beam tracker's constants, and what all links of a profile share."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from linkpilot.policies.interface import Floats, Ints, Problem, Records
from linkpilot.policies.tracker.lanes import LANES, LANES_FIELD

# Fitted by benchmarks/fit_beams. Rates are per second, before a link scales them to its user.
FITTED = {
    # What an outcome or a report says.
    "curve_db": 0.349,  # scale of the logistic curve that beliefs expect ACKs to follow
    "curve_fading": 0.376,  # added to it for each dB of the link's fading
    "report_db": 0.803,  # deviation of a report from a beam's level
    "stray_loss": 0.0122,  # that no SNR explains
    "count_sharing": 0.0289,  # correlation between the transmissions of one row
    "ranking_trust": 15.6,  # odds that a beam left out of a report of the strongest is weaker
    # A new link's paths.
    "first_paths": 2.67,  # how many beams are expected to hold one
    "first_share": 0.0402,  # and this share of all beams besides: large codebooks overlap
    "first_below_top_db": 21.4,  # their level, below the highest bin
    "first_db": 11.2,  # its deviation
    "first_rest_s": 0.272,  # that every beam is credited with
    # The serving beam's belief.
    "trust_hz": 46.1,  # it is replaced by the one-beam tracker's
    "tracked_db": 0.333,  # added to the deviation of that
    "fall_hz": 0.213,  # it is blocked
    "fall_below_db": 14.0,  # by this much
    "fall_db": 17.0,  # deviation
    # Any resting beam.
    "blur_hz": 10.3,  # dB² that its level wanders
    "forget_hz": 1.13,  # it is drawn afresh
    "strays": 1.72,  # beams that are then expected to hold a reflection
    "stray_below_db": 14.7,  # its level, below the best path's
    "stray_db": 2.79,  # deviation
    "betters": 0.355,  # beams that are then expected to hold a path better than any so far
    "better_above_db": 2.49,
    # The serving path's moves.
    "step_hz": 1.13,  # to a neighbour
    "leap_hz": 0.113,  # to any beam
    "turning": 0.442,  # how likely the beam just left is to be next, beside other neighbours
    "restless_db": 2.18,  # a path this far below its peak is twice as likely to have moved
    "moved_below_db": 1.09,  # its level on the next beam, below that peak
    "moved_db": 1.35,  # deviation
    "peak_hz": 0.302,  # the peak is forgotten
    "peak_reach_db": 4.7,  # the most that it can be above the level
    # The best path, while it is lost.
    "lost_db": 3.45,  # a link this far below its best level has lost it
    "best_hz": 0.274,  # that level is forgotten
    "return_hz": 2.56,  # the path clears
    "returned_below_db": 0.674,  # its level then, below the best
    "returned_db": 1.48,  # deviation
    "spread_hz": 8.42,  # it meanwhile moves to a neighbour
    "scatter_hz": 0.152,  # or to any beam
    # How fast a link scales those rates to what it finds.
    "adaptation": 0.365,  # by probes
    "report_adaptation": 0.0864,  # by reports, which may choose what they show
    # Probing and switching.
    "eagerness": 0.305,  # share of a beam's rest over which news of it is expected to pay
    "search_eagerness": 7.12,  # multiplies that on a link that is getting nothing through
    "long_rest_s": 0.0882,
    "long_rest_pace": 0.169,  # how much of any further rest counts
    "hush": 0.439,  # share of its rest that a probe undoes, for each of two neighbours
    "price_share": 0.748,  # of the price of an outage, that choices of beam heed
    "loyalty": 0.0132,  # a beam must be worth this much more to take over
    "fading_loyalty": 0.0325,  # added to that for each dB of fading
    # Where the one-beam tracker starts on a new beam.
    "seat_below_db": 0.403,  # the belief's mean
    "seat_variance": 0.395,  # share of the belief's variance
    "report_variance": 0.923,  # dB², if it starts from a report instead
    "report_ageing_hz": 47.6,  # dB² added to that
    "same_path_db": 2.63,  # a neighbour this near the tracked level keeps the bank
    "handover_share": 0.354,  # of the difference, that the bank's level then moves by
    "handover_variance": 0.41,  # share of the variance that is then added to it
    "fallen_db": 12.2,  # a serving belief this far below the bank starts it again
}

_TABLES = ("snr_db", "goodput", "worth", "usable")  # worth is written for one link at a time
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
VALUE_CURVE_DB = 0.7


def build_beam_tuning(problem: Problem, ladder: Records, constants: Mapping[str, float]) -> Records:
    """One BEAM_TUNING record."""
    tuning = np.zeros(1, BEAM_TUNING)
    for name, value in constants.items():
        tuning[name] = value
    thresholds_db: Floats = ladder["threshold_db"]
    lowest_db = thresholds_db.min() - _BELOW_LADDER_DB
    highest_db = thresholds_db.max() + _ABOVE_LADDER_DB
    snr_db, tuning["bin_db"] = np.linspace(lowest_db, highest_db, LANES, retstep=True)
    success = expit((snr_db[:, None] - thresholds_db) / VALUE_CURVE_DB)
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
