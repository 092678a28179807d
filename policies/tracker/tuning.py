"""The tracker's constants, whose values are in `tuning.json`.

They come from `benchmarks/fit_tracker`. Some were then adjusted for what its trials weigh too
little: the field faults in the tests, and the promise with held advice and on lossy Wi-Fi.

Those of probes and the tally act only on a contended medium. On a scheduled one the network was
trained on the bank as it is, so a change to PER_FILTER or LEARNING needs a new network.
"""

import json
import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from linkpilot.policies.interface import Floats, Problem, Records
from linkpilot.policies.objectives.settings import DELIVERY_TIME, SETTINGS, build_settings
from linkpilot.policies.tracker.lanes import LANES_FIELD
from linkpilot.policies.tracker.network import FEEDBACKS, NETWORK, TARGETS, fitted_network
from linkpilot.policies.tracker.packing import CACHE_LINE

Constants = Mapping[str, Floats]

PER_FILTER = {
    "prior": "weight before any evidence",
    "drift": "of the level, in dB² a second",
    "fade_db": "the fade's deviation",
    "fade_hz": "one over the fade's memory",
    "smoothness": "0 is a first-order fade, 1 a critically damped second-order one",
    "ringing": "radians that the fade turns in one memory",
    "skew": "per dB; 0.115 makes the fade an amplitude",
    "jump_hz": "jumps a second",
    "level_jump": "a jump's variance in the level, dB²",
    "fade_jump": "in the fade",
    "bias_jump": "in the reports' bias",
    "bias_drift": "dB² a second",
    "floor": "loss that no rate avoids, at first",
    "floor_gain": "how fast that is learnt",
    "curve_variance": "dB² added to the link's own, for fading too quick to follow",
    "report_outliers": "likelihood of a report that has nothing to do with the SNR",
    "boldness": "this filter's share of any optimism",
    "steepness": "of the curve that decisions use",
    "lightness": "of its tails",
}

LEARNING = {
    "first_deviation_db": "of a new link's level",
    "bias_db": "deviation of a new link's report bias",
    "first_curve_variance": "dB²",
    "curve_gain": "how fast a link's curve variance is learnt",
    "first_report_noise": "dB²",
    "report_gain": "how fast report noise is learnt",
    "early_report_gain": "and how much faster at first",
    "report_window": "share of the time between reports in which a jump may have gone unseen",
    "least_window_s": "time in which a jump may have happened, when none has passed",
    "unseen_rise": "share of the time since a NACK in which a jump upward may have gone unseen",
    "mixing": "weight that goes back to the prior at each update",
    "mixing_hz": "and each second",
    "most_mixing": "and at most",
    "early_floor_gain": "how much faster the floors are learnt at first",
    "clipping": "likelihood of an aggregate lost in part at a high SNR, per unit of floor",
    "floor_kept": "share of its first floor that a filter keeps",
    "reach_below_db": "how far the level may leave the ladder",
    "reach_above_db": "the same",
    "count_sharing": "correlation between the transmissions of one row of counts",
    "aggregate_sharing": "between the parts of one frame",
    "count_blur": "softens the edges of counts' evidence",
    "count_spread": "and more so by this share of the SNR's variance while they were sent",
    "wear_per_s": "what is known of rungs ages by 1 for each outcome, and by this each second",
    "health_prior": "ACKs that every rung is credited with",
    "health_doubt": "a shortfall of this share is half believed",
    "health_memory": "a rung's own outcomes",
    "health_decay": "per unit of wear",
    "rung_gain": "dB²: how fast a rung's offset is learnt",
    "rung_decay": "per unit of wear",
    "tally_decay": "of each rung's record, per unit of wear",
    "tally_kept_on_moving": "share of it that is kept each time the SNR is found to have moved",
    "tally_prior": "outcomes that the bank's opinion is worth in it",
    "tally_hope": "share of those that are ACKs whatever the bank thinks",
    "unproven": "losses added to a record, so that a few ACKs do not pass for perfection",
    "record_caution": "and this many deviations of its losses",
    "loyalty": "share of its rate that is added to the steady arm, so that ties do not flap",
    "tally_odds": "that the tally is to be trusted over the bank, at first",
    "tally_gain": "tempers the evidence between them",
    "tally_mixing": "share of that evidence that each outcome forgets",
    "tally_for": "the most log-likelihood that may count for the tally",
    "tally_against": "and against it",
    "distress_from": "the usual loss at which a link begins to give the tally a hearing",
    "distress_span": "and how much more it takes to give it a full one",
    "distressed_trust": "is then added for the steady arm",
    "distressed_curiosity": "and for a probe",
    "distressed_optimism": "to tally_optimism",
    "distressed_decay": "to tally_decay",
    "group_variance": "dB²: of a group's offset, with nothing known",
    "group_decay": "per unit of wear",
}

STEERING = {
    "jump_variance_hz": "dB² a second that a decision adds for jumps",
    "curiosity": "how much the fade's uncertainty counts towards optimism, beside the level's",
    "group_optimism": "beside that about the level",
    "tally_optimism": "the same for a rung's record",
    "tally_curiosity": "trust that a probe adds, per unit of its tilt",
    "optimism": "of the steady arm, in deviations",
    "daring": "multiplies what the network takes news to be worth",
    "probe_shadow": "share of the decisions in flight for which a probe makes the next redundant",
    "probe_optimism": "of a probe",
    "probe_tilt": "per dB: how much a probe favours the filters that expect most",
    "tilt_caution": "deviations of the fade that are taken off what they expect",
    "probe_price": "share of the price that a probe pays",
    "probe_gap": "decisions from one probe to the next",
    "scout_gap": "decisions from one scout to the next",
    "scout_thinning": "how many times longer that gap is once scouts have found nothing",
    "audit_gap": "decisions between the first audits",
    "audit_rate_share": "of the steady rate: the slowest that is audited on a contended medium",
    "audit_trust": "losses that the audit is credited with",
    "hold_reach": "share of a holding time that the forecast reaches into",
    "slight_weight": "a filter with this weight counts half in a decision",
    "price": "at no debt, in units of the usual rate",
    "top_rate_share": "share of the fastest rate that is added to that unit",
    "least_doubt_db": "added to the SNR's usual deviation, which multiplies that unit",
    "rate_memory": "transmissions that the usual rate is averaged over",
    "debt_scale": "debt that multiplies a new link's price by e",
    "debt_scale_growth": "added to that, times the root of the losses allowed so far",
    "settling": "how fast the slow part of the price takes over from the debt",
    "foresight": "how fast it follows the losses that decisions expect, which luck does not move",
    "foresight_prior": "losses allowed before that slows down",
    "settled_range": "bounds its logarithm",
    "slack": "debt beyond which the guard acts",
    "slack_share": "added to that, as a share of the losses allowed so far",
    "guard_price": "added to the price's logarithm for each loss beyond the slack",
    "guard_db": "and to every threshold",
    "most_pressure": "the most that debt adds to the price's logarithm, short of the guard",
    "saving": "credit saved, times the root of the losses allowed so far",
    "reserve": "and as a share of the transmissions that follow one advice",
    # For advice that is held for 200 transmissions.
    "held_price": "as price",
    "held_optimism": "as optimism",
    "held_probe_gap": "as probe_gap",
    "held_slight_weight": "as slight_weight",
    "held_jump_variance_hz": "as jump_variance_hz",
    "held_probe_share": "of a probe's optimism and tilt",
    "held_burst": "how many times longer runs of losses are",
}

_FROM_PROBLEM = ("max_outage", "lowest_db", "highest_db", "top_rate")
TUNING = np.dtype(
    [
        *((f"network_for_{feedback}", NETWORK) for feedback in FEEDBACKS),
        *(
            (name, LANES_FIELD)
            for name in (*PER_FILTER, "inverse_skew", "coupling", "averaging_hz")
        ),
        *((name, np.float64) for name in (*LEARNING, *STEERING, *_FROM_PROBLEM)),
        ("objective", SETTINGS),
        ("contended", np.bool_),
        ("strict", np.bool_),  # which networks those are
    ],
    align=True,
)

# Steering constants are fitted at these two targets, and follow a power law between them.
FITTED_TARGETS = (0.1, 0.01)

# For an objective that weighs the worst outcomes. Its VaR rises only if faster rates are tried,
# but with no weight on the mean a try gains nothing besides its news.
_TAIL_OPTIMISM = 0.35
_DARING_WITHOUT_MEAN = 0.8


@cache
def fitted_constants(contended: bool) -> Constants:
    document = json.loads(files(__package__).joinpath("tuning.json").read_text(encoding="utf-8"))
    chosen = document["contended" if contended else "scheduled"]
    return {name: np.array(values, np.float64) for name, values in chosen.items()}


def build_tuning(problem: Problem, ladder: Records, constants: Constants) -> Records:
    """One TUNING record, for this problem's target."""
    # Weights that straddle two cache lines load at half the speed.
    space = np.zeros(TUNING.itemsize + CACHE_LINE, np.uint8)
    tuning = space[-space.ctypes.data % CACHE_LINE :][: TUNING.itemsize].view(TUNING)
    for name in (*PER_FILTER, *LEARNING):
        tuning[name] = constants[name]
    tuning["prior"] /= tuning["prior"].sum()
    tuning["inverse_skew"] = 1 / tuning["skew"]
    tuning["coupling"] = np.hypot(tuning["smoothness"], tuning["ringing"])
    tuning["averaging_hz"] = (
        tuning["fade_hz"] * (1 + tuning["ringing"] ** 2) / (3 + 5 * tuning["smoothness"])
    )
    loose, strict = FITTED_TARGETS
    strictness = math.log(problem.max_outage / loose) / math.log(strict / loose)
    bounded = min(max(strictness, 0), 1)
    tuning["strict"] = is_strict = strictness > 0.5
    for feedback in FEEDBACKS:
        tuning[f"network_for_{feedback}"] = fitted_network(TARGETS[is_strict], feedback)
    for name in STEERING:
        at_loose, at_strict = constants[name]
        tuning[name] = at_loose * (at_strict / at_loose) ** bounded
    # Beyond them the price goes on scaling with the target, and scouts with a stricter one.
    stricter = (loose / strict) ** (strictness - bounded)
    tuning["price"] *= stricter
    tuning["held_price"] *= stricter
    tuning["scout_gap"] *= max(stricter, 1)
    if ladder["group"][-1] == 0:
        tuning["group_variance"] = 0  # one group's offset is the level
    tuning["max_outage"], tuning["contended"] = problem.max_outage, problem.contended
    tuning["lowest_db"] = ladder["threshold_db"].min()
    tuning["highest_db"] = ladder["threshold_db"].max()
    tuning["top_rate"] = ladder["rate"].max()
    tuning["objective"] = objective = build_settings(problem)
    tuning["loyalty"] /= 1 + objective["price"]  # an objective's worths include its price
    if objective["has_tail"]:
        _adapt_to_tail(tuning, constants)
    return tuning


def _adapt_to_tail(tuning: Records, constants: Constants) -> None:
    objective = tuning["objective"][0]
    tuning["scout_gap"] = constants["scout_gap"][1]  # as under the strict target
    if objective["mean_weight"] > 0 or objective["kind"] == DELIVERY_TIME:
        tuning["optimism"] = _TAIL_OPTIMISM
    else:
        tuning["daring"] = _DARING_WITHOUT_MEAN
    # Without audits a high floor passes for fading, but each falls into the tail. So they wait
    # until NACKs fill that anyway, which they never do to delivery time's.
    if objective["kind"] == DELIVERY_TIME:
        tuning["audit_gap"] = math.inf
    else:
        tuning["max_outage"] = max(objective["tail_share"], FITTED_TARGETS[0])
