"""Each bridge's closed loop on its stand-in, beside what the stand-in does unaided.

PYTHONPATH=tests python benchmarks/bridges.py [edgeric] [orca]
"""

import sys
from functools import partial
from statistics import mean

from linkpilot.api import Profile
from linkpilot.cli.output import print_table
from linkpilot.service import Engine
from stand_ins import access_point, gnb

CHANNELS = ("still", "shadowing", "steps", "rayleigh", "rician")
SECONDS = 10
GNB_SEEDS, ACCESS_POINT_SEEDS = range(200, 203), range(200, 206)
FAR_PHONE = {"kinds": (access_point.PHONE,), "gain_db": -8}


def summary(scores):
    return f"{mean(s.goodput for s in scores):.1f} ({mean(s.outage for s in scores):.1%})"


def unaided_gnb(channel, target):
    radios = (gnb.Gnb(channel, 2000 * SECONDS, olla_target=target, seed=s) for s in GNB_SEEDS)
    return summary([gnb.run_unaided(radio) for radio in radios])


def bridged_gnb(channel, max_outage=0.1, report_loss=0.0):
    scores, acks, nacks = [], 0, 0
    for seed in GNB_SEEDS:
        engine, radio = Engine(), gnb.Gnb(channel, 2000 * SECONDS, seed=seed)
        engine.put_profile(Profile(name="dl", preset="nr-table2", max_outage=max_outage, seed=seed))
        account = gnb.Bridged(radio, engine, profile="dl", report_loss=report_loss).run()
        scores.append(radio.score)
        acks, nacks = acks + account.acks, nacks + account.nacks
    if not report_loss:
        return summary(scores)
    share = (acks + nacks) / sum(score.sent for score in scores)
    return f"{summary(scores)}; learnt from {share:.0%} ({nacks / (acks + nacks):.1%})"


def on_access_point(channel, max_outage=None, **station):
    """Minstrel's, if there is no target."""
    scores = []
    for seed in ACCESS_POINT_SEEDS:
        radio = access_point.AccessPoint(channel, SECONDS, seed=seed, **station)
        if max_outage is None:
            scores.append(access_point.run_unaided(radio))
        else:
            scores.append(access_point.Bridged(radio, Engine(), max_outage=max_outage).run(SECONDS))
    dropped = sum(s.dropped for s in scores) / sum(s.dropped + s.delivered for s in scores)
    return f"{summary(scores)}; dropped {dropped:.2%}"


CONTESTS = {
    "edgeric": {
        "OLLA at 1%": partial(unaided_gnb, target=0.01),
        "bridge at 1%": partial(bridged_gnb, max_outage=0.01),
        "OLLA at 10%": partial(unaided_gnb, target=0.1),
        "bridge at 10%": bridged_gnb,
        "5% of reports lost": partial(bridged_gnb, report_loss=0.05),
        "10% of reports lost": partial(bridged_gnb, report_loss=0.1),
    },
    "orca": {
        "Minstrel": on_access_point,
        "bridge at 10%": partial(on_access_point, max_outage=0.1),
        "bridge at 30%": partial(on_access_point, max_outage=0.3),
        "far phone: Minstrel": partial(on_access_point, **FAR_PHONE),
        "far phone: bridge at 10%": partial(on_access_point, max_outage=0.1, **FAR_PHONE),
        "far phone: bridge at 30%": partial(on_access_point, max_outage=0.3, **FAR_PHONE),
    },
}


def main():
    for name in sys.argv[1:] or CONTESTS:
        contenders = CONTESTS[name]
        rows = [[channel, *(play(channel) for play in contenders.values())] for channel in CHANNELS]
        print_table(["channel", *contenders], rows, title=f"{name}: Mbit/s (outage)")


if __name__ == "__main__":
    main()
