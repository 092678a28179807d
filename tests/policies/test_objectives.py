"""The worths alone, against the libraries' exact values. The chances are given, not estimated."""

import numpy as np
import pytest
from policy_driver import goodput_problem, risk_problem

from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.policies.mixtures import falling_rate_order
from linkpilot.policies.objectives.explaining import running_details
from linkpilot.policies.objectives.history import WORTH_FIELDS, new_history, note_outcome
from linkpilot.policies.objectives.regret import total_regret
from linkpilot.policies.objectives.settings import build_settings
from linkpilot.policies.objectives.worth import note_decision, start_schedule, weigh
from linkpilot.policies.preference import Discrete, Distortion

ARM = np.dtype([("rate", np.float64), ("by_rate", np.int64), *WORTH_FIELDS], align=True)
RATES = np.array([3.0, 1, 6, 2, 4, 4])  # unsorted, and with a tie
SUCCESS = np.array([0.88, 0.999, 0.3, 0.985, 0.7, 0.6])
CONCAVE = [
    ("mean", None),
    ("upper-tail", 0.1),
    ("upper-tail", 0.01),
    ("power", 0.5),
    ("dual-power", 2),
    ("dual-power", 8),
    ("quadratic", 1),
]


class KnowingLink:
    """Plays the largest worth × chance, and hears each chance itself as the outcome."""

    def __init__(self, problem):
        self.problem, self.settings = problem, build_settings(problem)
        self.history, self.arms = new_history(problem, 1)[0], np.zeros(len(problem.rates), ARM)
        self.arms["rate"], self.arms["by_rate"] = problem.rates, falling_rate_order(problem.rates)

    def schedule(self, success, count):
        self.arms["chance"], chosen = success, []
        start_schedule(self.arms)
        for _ in range(count):
            weigh(self.settings[0], self.history, self.arms, 0, False)
            chosen.append(int(np.argmax(self.arms["worth"] * success)))
            note_decision(self.settings[0], self.history, self.arms, chosen[-1], 1.0)
        return np.array(chosen)

    def play(self, successes):
        chosen = []
        for success in successes:
            chosen.append(self.schedule(success, 1)[0])
            note_outcome(self.history, chosen[-1], 1.0, 1 - success[chosen[-1]])
        return np.array(chosen)

    def details(self):
        return running_details(self.problem, self.settings, self.history, self.problem.rates)


def distorted(name, parameter, rates=RATES):
    return KnowingLink(goodput_problem(rates, objective=name, objective_parameter=parameter))


@pytest.mark.parametrize(
    ("name", "parameter"), [*CONCAVE, ("lower-tail", 0.2), ("lower-tail", 0.6)]
)
def test_a_distortion_reaches_its_best_mixture_and_reports_its_value(name, parameter):
    link, distortion = distorted(name, parameter), Distortion(name, parameter)
    shares = np.bincount(link.play([SUCCESS] * 2000), minlength=len(RATES))
    best = distortion.best_mixture(RATES, SUCCESS).value
    assert distortion.of_rates(RATES, SUCCESS, shares).value == pytest.approx(best, rel=0.003)
    assert link.details()["objective_value"] == pytest.approx(best, rel=0.003)


def test_a_schedule_interleaves_the_mixture_of_the_papers_example():
    link, success = distorted("upper-tail", 0.1, np.array([2.0, 3])), np.array([1, 0.6])
    link.play([success] * 500)
    risky = link.schedule(success, 200)
    assert risky.mean() == pytest.approx(0.25, abs=0.03)
    assert set(np.diff(np.flatnonzero(risky))) <= {3, 4}


@pytest.mark.parametrize("loss", ["shortfall", "delivery-time"])
@pytest.mark.parametrize("seed", range(12))
def test_mean_cvar_settles_on_the_best_arm(loss, seed):
    """Under heavy collisions too, where NACKs fill the tail on every arm."""
    rng = np.random.default_rng(seed)
    rates, level, mean_weight = (
        np.geomspace(1, 20, 16),
        rng.choice([0.5, 0.8, 0.95]),
        rng.choice([1, 3]),
    )
    margins = rng.uniform(8, 14) - np.arange(16)
    success = rng.choice([1, 0.97, 0.7]) / (1 + np.exp(-margins * rng.uniform(0.5, 3)))
    objective = MeanCvar(mean_weight=mean_weight, level=level)
    values = [
        objective.delivery_time(1 - chance, rate)
        if loss == "delivery-time"
        else objective.two_point(1 - chance, 20 - rate, 20.0)
        for chance, rate in zip(success, rates, strict=True)
    ]
    link = KnowingLink(risk_problem(rates, loss=loss, cvar_level=level, mean_weight=mean_weight))
    link.schedule(success, 1)
    arms = link.play([success] * 20)
    # A VaR of two attempts or more may lie between the candidates, which are 22% apart here.
    assert values[arms[-1]] <= min(values) * (1.03 if loss == "delivery-time" else 1.0001)
    assert link.details()["objective_value"] == pytest.approx(values[arms[-1]], rel=0.005)


def test_the_lower_tail_of_a_moving_channel_is_not_that_of_each_moment():
    """In good moments the fast arm is better by itself, but its NACKs fall into the run's tail."""
    rates, good, bad = np.array([1.0, 2]), np.array([1, 0.92]), np.array([1, 0.0])
    distortion = Distortion("lower-tail", 0.2)
    assert distortion.best_arm(rates, good).shares[1] == 1
    link = distorted("lower-tail", 0.2, rates)
    assert link.play([good] * 10)[-1] == 1
    risky = link.play([good, bad] * 200)[-100:]
    assert not risky.any()
    assert link.details()["value_at_risk"] == 1
    assert distortion.value(Discrete([0, 1, 2], [0.04, 0.5, 0.46])) < 1


def test_the_var_rises_again_when_the_channel_does():
    link = distorted("lower-tail", 0.2)
    link.play([np.array([0, 1.0, 0, 0, 0, 0])] * 300)
    assert link.details()["value_at_risk"] == 1
    link.play([np.ones(6)] * 2000)
    assert link.details()["value_at_risk"] == 6


def test_nacks_that_never_come_do_not_hold_a_link_down():
    """The forecast loses 15% at rate 2, which would make rate 1 the better, and 5% at rate 1."""
    link = distorted("lower-tail", 0.2, np.array([1.0, 2]))
    chosen = []
    for _ in range(1000):
        chosen.append(link.schedule(np.array([0.95, 0.85]), 1)[0])
        note_outcome(link.history, chosen[-1], 1.0, 0.0)
    assert chosen[5] == 0
    assert min(chosen[500:]) == 1


def test_a_new_tail_takes_effect_at_once():
    link = distorted("lower-tail", 0.01)
    assert RATES[link.play([SUCCESS] * 3000)[-1]] == 1
    link.settings = distorted("lower-tail", 0.6).settings
    assert RATES[link.play([SUCCESS] * 2)[-1]] == 3


@pytest.mark.parametrize(
    "problem",
    [
        goodput_problem(RATES, objective="lower-tail", objective_parameter=0.2),
        risk_problem(RATES, cvar_weight=3.0),
    ],
    ids=["lower-tail", "shortfall"],
)
def test_regret_is_in_the_objectives_own_unit(problem):
    lower_tail = RATES * Distortion("lower-tail", 0.2)(SUCCESS)
    values = lower_tail if problem.loss is None else RATES * SUCCESS + 3 * lower_tail
    pulls = np.array([0, 100.0, 0, 0, 0, 0])
    order = falling_rate_order(RATES)
    regret = total_regret(build_settings(problem)[0], RATES, order, pulls, SUCCESS)
    assert regret == pytest.approx(100 * (values.max() - values[1]))


def test_a_reported_loss_is_refused():
    with pytest.raises(ValueError, match="reported loss"):
        build_settings(risk_problem(RATES, loss="reported"))
