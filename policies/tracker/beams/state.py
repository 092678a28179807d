"""What the beam tracker remembers of each link, and one link's view of it for kernels."""

from typing import NamedTuple

import numpy as np

from linkpilot.policies.interface import Blocked, Ints, Records, is_barred
from linkpilot.policies.jit import inlined, viewing
from linkpilot.policies.tracker.lanes import LANES_FIELD, Row, borrowed, with_lanes
from linkpilot.policies.tracker.state import Link, link_at

BEAM = np.dtype(
    [
        ("belief", LANES_FIELD),  # the chance of each bin of SNR
        ("rest_s", np.float32),  # since it was last tried or measured
        ("planned_rest_s", np.float32),  # the same, if all of the latest schedule is sent
        ("gain", np.float32),  # expected, over the serving beam, if its SNR were known
        ("trail", np.float32),  # the chance that the link's best path now lies in it
        ("report_db", np.float32),  # less the bias
        ("unadvised_s", np.float32),
        ("own_bias_db", np.float32),  # of its reports, beyond the link's: interference hides there
        ("denied", np.float32),  # NACKs on rates that its report promised, less ACKs
        ("denied_db", np.float32),  # the lowest of their thresholds
        ("nearness", np.float32),  # the chance that the serving path's next step is to it
        ("top_rate", np.float32),  # among its allowed arms; 0 if it has none
        ("tried", np.uint16),  # outcomes in a row at `tried_rate`
        ("tried_rate", np.uint16),
        ("belied", np.uint8),  # reports in a row that were so denied
        ("report_number", np.uint8),  # of the last that held it
        ("is_known", np.bool_),  # something has been heard of it
        ("is_reported", np.bool_),  # `report_db` is the latest news of it, `rest_s` old
    ],
    align=True,
)

SEARCH = np.dtype(
    [
        ("usual_weight", LANES_FIELD),  # of the bank's filters, over many transmissions
        ("aged_s", np.float64),
        ("mask_digest", np.uint64),  # of the blocked arms that `top_rate` was worked out for
        ("unblurred_s", np.float32),
        ("level_db", np.float32),  # of the serving beam
        ("peak_db", np.float32),  # of the serving path, lately
        ("best_db", np.float32),  # of the best path, lately
        ("bias_db", np.float32),  # of reports
        ("step_scale", np.float32),  # how this link's user differs from the fitted rates
        ("leap_scale", np.float32),
        ("return_scale", np.float32),
        ("goodput", np.float32),  # expected of the serving beam
        ("search_losses", np.float32),  # not yet charged
        ("silence", np.float32),  # tries of a beam since the last ACK
        ("switches", np.float32),
        ("ranked", np.float32),  # the belief that reports hold the strongest beams
        ("weakest_db", np.float32),  # in the report that is coming in
        ("reported", np.int16),  # beams in it
        ("reported_again", np.int16),  # those that were in the one before
        ("serving", np.int16),
        ("report_number", np.uint8),
        ("reports_since_switch", np.uint8),
    ],
    align=True,
)


class BeamState(NamedTuple):
    """The first four are the one-beam tracker's, for whichever beam is serving."""

    links: Records
    rungs: Records
    groups: Records
    objective: Records
    blocked_rates: Blocked  # of the serving beam
    searches: Records  # SEARCH[link]
    beams: Records  # BEAM[link, beam]


class Shared(NamedTuple):
    """What all links of a profile have in common."""

    tuning: Records
    ladder: Records
    beam_tuning: Records
    neighbours: Ints


Arrays = tuple[Records, ...]
"""A BeamState or a Shared as a plain tuple, whose type numba finds much faster."""


class BeamLink(NamedTuple):
    serving: Link
    search: Row
    beams: Records
    tuning: Row
    neighbours: Ints


@viewing
def beam_link_at(state: Arrays, shared: Arrays, slot: int) -> BeamLink:
    links, rungs, groups, objective, blocked_rates, searches, beams = state
    tuning, ladder, beam_tuning, neighbours = shared
    return BeamLink(
        link_at(links, rungs, groups, objective, tuning, ladder, blocked_rates, slot),
        with_lanes(searches[slot]),
        borrowed(beams)[slot],
        with_lanes(beam_tuning[0]),
        borrowed(neighbours),
    )


@inlined
def beam_at(link: BeamLink, beam: int) -> Row:
    return with_lanes(link.beams[beam])


@viewing
def neighbours_of(link: BeamLink, beam: int) -> Ints:
    return link.neighbours[beam, 1 : 1 + link.neighbours[beam, 0]]


@inlined
def arm_of(link: BeamLink, beam: int, rung: int) -> int:
    return int(beam * len(link.serving.ladder) + link.serving.ladder[rung].arm)


@inlined
def allows_on(link: BeamLink, blocked: Blocked, beam: int, rung: int) -> bool:
    return not is_barred(blocked[link.serving.slot], arm_of(link, beam, rung))
