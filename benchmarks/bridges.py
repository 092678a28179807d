"""Each bridge's closed loop on its stand-in, beside what the stand-in does unaided.

PYTHONPATH=tests python benchmarks/bridges.py [edgeric] [orca]
"""

import sys
from statistics import mean

from linkpilot.api import Profile
from linkpilot.cli.output import print_table
from linkpilot.service import Engine
from stand_ins import access_point, gnb

CHANNELS = ("still", "shadowing", "steps", "rayleigh", "rician")
SECONDS = 10


def bridged_gnb(channel, seed, max_outage=0.1, report_loss=0.0):
    engine, radio = Engine(), gnb.Gnb(channel, 2000 * SECONDS, seed=seed)
    engine.put_profile(Profile(name="dl", preset="nr-table2", max_outage=max_outage, seed=seed))
    gnb.run_bridged(radio, engine, "dl", report_loss=report_loss)
    return radio.score


def unaided_gnb(channel, seed, target):
    return gnb.run_unaided(gnb.Gnb(channel, 2000 * SECONDS, olla_target=target, seed=seed))


def bridged_access_point(channel, seed, max_outage=0.1):
    radio = access_point.AccessPoint(channel, SECONDS, seed=seed)
    return access_point.Bridged(radio, Engine(), max_outage=max_outage).run(SECONDS)


def unaided_access_point(channel, seed):
    return access_point.run_unaided(access_point.AccessPoint(channel, SECONDS, seed=seed))


CONTESTS = {
    "edgeric": (
        range(100, 103),
        {
            "OLLA at 1%": lambda *case: unaided_gnb(*case, 0.01),
            "bridge at 1%": lambda *case: bridged_gnb(*case, 0.01),
            "OLLA at 10%": lambda *case: unaided_gnb(*case, 0.1),
            "bridge at 10%": bridged_gnb,
            "and 2% of reports lost": lambda *case: bridged_gnb(*case, report_loss=0.02),
        },
    ),
    "orca": (
        range(100, 112),
        {
            "Minstrel": unaided_access_point,
            "bridge at 10%": bridged_access_point,
            "bridge at 30%": lambda *case: bridged_access_point(*case, 0.3),
        },
    ),
}


def summary(play, channel, seeds):
    scores = [play(channel, seed) for seed in seeds]
    return f"{mean(s.goodput for s in scores):#.4g} ({mean(s.outage for s in scores):.1%})"


def main():
    for name in sys.argv[1:] or CONTESTS:
        seeds, contenders = CONTESTS[name]
        rows = [
            [channel, *(summary(play, channel, seeds) for play in contenders.values())]
            for channel in CHANNELS
        ]
        print_table(["channel", *contenders], rows, title=f"{name}: goodput (outage)")


if __name__ == "__main__":
    main()
