import json
import subprocess
import sys

import pytest

from linkpilot.api import get_preset
from linkpilot.sim_client.arena.cellular import ARMS, PRESET, Contest, draw_case
from linkpilot.sim_client.arena.peers import BEST_SHIPPED, TUNED_OLLA, Referee, Result
from linkpilot.sim_client.arena.standings import NO_TARGET, result_rows, results_table, standings
from linkpilot.sim_client.arena.suites import SUITES
from linkpilot.sim_client.entrants import GOODPUT_TRACKER
from linkpilot.sim_client.objective import Objective

MEAN, SHORTFALL = (Objective(objective=name).filled(ARMS) for name in ("mean", "mean-cvar"))


def played(pilot, suite, objective):
    channels = SUITES[suite].synthetic_channels()[:1]
    contest = Contest(
        channels=channels, objective=objective, seeds=[0], traffic=["refresh-10ms"], bandits=False
    )
    return SUITES[suite].run(pilot, contest, lambda cases: None)


@pytest.mark.parametrize("suite", SUITES)
def test_the_mean_is_each_contestants_goodput(engine, suite):
    runs = played(engine, suite, MEAN)
    assert {"param-ucb-m", GOODPUT_TRACKER, SUITES[suite].rival} <= set(runs.contestant)
    assert runs.value.tolist() == pytest.approx(runs.goodput.tolist())
    assert runs.oracle_value.tolist() == pytest.approx(runs.oracle.tolist())
    assert (runs.value < runs.oracle_value).all()


def test_a_peer_is_tuned_for_the_objective_whatever_its_outage():
    case = draw_case(SUITES["cellular"].synthetic_channels()[0], False, "every-slot", 0)
    referee = Referee(case, get_preset(PRESET), NO_TARGET, SHORTFALL)
    assert referee.best([Result(3, 0.1, -9), Result(2, 0.5, -8), Result(1, 0, -10)]).goodput == 2


def test_standings_by_a_loss_favour_the_least():
    losses = {"ours": 5, BEST_SHIPPED: 10, TUNED_OLLA: 8}
    results = {name: Result(loss, 0.3, -loss) for name, loss in losses.items()}
    run = ("suite", "traffic", NO_TARGET, "channel", False, 0)
    table = results_table(result_rows(run, results, Result(1, 0, -4)), SHORTFALL)
    ours = standings(table, objective=SHORTFALL)[0]
    figures = ours.loss.value, ours.ratio.value, ours.over_tuned.value, ours.worst_outage
    assert figures == pytest.approx((0.2, 3, 0.375, 0.3))


def test_a_run_in_which_the_rival_is_worth_little_does_not_decide_the_gain():
    rows = []
    for channel, ours, rival in (("fading", 0.1, 0.001), ("still", 1.9, 3.999)):
        results = {"ours": Result(1, 0, ours), TUNED_OLLA: Result(1, 0, rival)}
        run = ("suite", "traffic", NO_TARGET, channel, False, 0)
        rows += result_rows(run, results, Result(1, 0, 4))
    ours = standings(results_table(rows, MEAN), TUNED_OLLA, objective=MEAN)[0]
    assert ours.over_tuned.value == pytest.approx(-0.5)


def test_the_command_scores_by_mean_and_cvar(tmp_path):
    options = ["--objective", "mean-cvar", "--seeds", "1", "--traffic", "refresh-10ms"]
    options += ["--no-bandits", "--json", "--plot", tmp_path / "arena.svg"]
    printed = json.loads(
        subprocess.check_output([sys.executable, "-m", "linkpilot.cli", "arena", *options])
    )
    assert printed["objective"]["loss"] == "shortfall"
    assert {"ra-klinf-lcb", GOODPUT_TRACKER} <= {each["contestant"] for each in printed["runs"]}
    assert all(each["value"] >= each["oracle_value"] for each in printed["runs"])
    assert "of the shortfall loss" in (tmp_path / "arena.svg").read_text()
