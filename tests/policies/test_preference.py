import doctest
import itertools
import math
import time

import numpy as np
import pytest
from scipy import optimize, stats

from linkpilot.policies import preference
from linkpilot.policies.preference import Discrete, Distortion, Exponential, Gaussian, best_goodput

CONCAVE = [("upper-tail", 0.1), ("power", 0.5), ("dual-power", 3), ("quadratic", 0.7)]
EVERY = [*CONCAVE, ("mean", None), ("lower-tail", 0.2)]


def untidy_arms(rng, count):
    """Unsorted, with tied rates, tied chances, dead arms and sure ones."""
    rates = rng.integers(1, 2 * count, count) / 4
    success = np.clip(1.2 - rates / rates.max() + rng.normal(0, 0.15, count), 0, 1)
    return rates, success.round(2)


def as_laws(rates, success):
    return [Discrete([0, rate], [1 - p, p]) for rate, p in zip(rates, success, strict=True)]


def test_the_docstring_runs():
    assert doctest.testmod(preference) == (0, 2)


@pytest.mark.parametrize("max_outage", [0, 0.02, 0.1, 0.4])
def test_best_goodput_matches_a_linear_program(max_outage):
    rng = np.random.default_rng(0)
    for count in [1, 2, 3, 5, 8, 28, 384] * 4:
        rates, success = untidy_arms(rng, count)
        best = best_goodput(rates, success, max_outage)
        reachable = success.max() >= 1 - max_outage - 1e-12
        allowed = max_outage if reachable else 1 - success.max() + max_outage
        program = optimize.linprog(
            -rates * success, [1 - success], [allowed], [np.ones(count)], [1]
        )
        assert best.goodput == pytest.approx(-program.fun, abs=1e-8)
        assert best.outage <= allowed + 1e-9
        assert best.reachable == reachable


def test_with_nothing_working_the_lowest_rate_is_played():
    assert best_goodput([3, 1, 2], [0, 0, 0]).shares.tolist() == [0, 1, 0]
    assert Distortion("power").best_mixture([3, 1, 2], [0, 0, 0]).shares.tolist() == [0, 1, 0]


@pytest.mark.parametrize(("name", "parameter"), EVERY)
def test_the_hull_agrees_with_cutting_planes_up_to_128_arms(name, parameter):
    h, rng = Distortion(name, parameter), np.random.default_rng(1)
    for count in (2, 3, 6, 64, 128):
        arms = untidy_arms(rng, count)
        general = h.of_rates(*arms, h.best_shares(as_laws(*arms)))
        best = h.best_mixture(*arms)
        assert best.value == pytest.approx(general.value, rel=1e-5)
        assert best.value >= general.value * (1 - 1e-9)
        assert best.shares.sum() == pytest.approx(1)


@pytest.mark.parametrize(("name", "parameter"), EVERY)
def test_a_small_grid_is_solved_exactly(name, parameter):
    h, rng = Distortion(name, parameter), np.random.default_rng(2)
    points = [each for each in itertools.product(range(6), repeat=4) if sum(each) == 5]
    for _ in range(8):
        arms = untidy_arms(rng, 4)
        most = max(h.of_rates(*arms, point).value for point in points)
        best = h.best_mixture(*arms, grid_steps=5)
        assert best.value == pytest.approx(most)
        assert best.shares * 5 == pytest.approx(np.round(best.shares * 5))


@pytest.mark.parametrize(("name", "parameter"), CONCAVE)
def test_a_grid_too_large_to_search_comes_close_to_the_optimum(name, parameter):
    h, rates = Distortion(name, parameter), np.linspace(1, 8, 64)
    success = stats.norm.sf(rates, 5, 1)
    best = h.best_mixture(rates, success, grid_steps=64)
    assert best.value > 0.998 * h.best_mixture(rates, success).value
    assert best.shares * 64 == pytest.approx(np.round(best.shares * 64))


@pytest.mark.parametrize(
    ("own", "name", "parameter"),
    [(math.sqrt, "power", 0.5), (lambda u: min(u / 0.7, 1), "upper-tail", 0.3)],
)
def test_an_own_function_finds_what_its_named_twin_does(own, name, parameter):
    h, twin, rng = Distortion(own), Distortion(name, parameter), np.random.default_rng(3)
    for count in (3, 8, 64):
        arms = untidy_arms(rng, count)
        assert h.best_mixture(*arms).value == pytest.approx(twin.best_mixture(*arms).value, 3e-5)


def test_gaussian_and_exponential_arms_match_their_closed_forms():
    upper, density = Distortion("upper-tail", 0.1), stats.norm.pdf(stats.norm.ppf(0.1))
    assert upper.value(Gaussian(-2, 3)) == pytest.approx(-2 + 3 * density / 0.9, abs=1e-7)
    assert upper.value(Exponential(2)) == pytest.approx(2 * (1 - math.log(0.9)))
    assert Distortion("lower-tail", 0.1).value(Gaussian(1)) == pytest.approx(1 - density / 0.1)
    assert Distortion("power", 0.2).value(Exponential(3)) == pytest.approx(3 / 0.2)
    assert Distortion("dual-power", 2).value(Gaussian(0)) == pytest.approx(math.pi**-0.5)
    assert Distortion("quadratic", 0.5).value(Exponential(2)) == pytest.approx(2.5)
    assert Distortion("mean").value([Gaussian(1), Exponential(4)], [3, 1]) == pytest.approx(1.75)


def test_a_steady_and_a_spread_gaussian_are_best_mixed():
    h, arms = Distortion("upper-tail", 0.1), [Gaussian(1, 0.1), Gaussian(0.85, 1)]
    along = [h.value(arms, [1 - share, share]) for share in np.linspace(0, 1, 21)]
    assert h.value(arms, h.best_shares(arms)) >= max(along) > max(along[0], along[-1]) + 0.01


def test_upper_tail_does_not_limit_outage():
    """The counter-example to Lemma 1."""
    assert Distortion("upper-tail", 0.1).best_mixture([2, 10], [1, 0.5]).outage == 0.5
    assert best_goodput([2, 10], [1, 0.5], 0.1).outage == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: best_goodput([1, 2], [0.5]), "expected 2"),
        (lambda: best_goodput([], []), "one number or more"),
        (lambda: best_goodput([[1, 2]], [[1, 1]]), "flat"),
        (lambda: best_goodput([1, 0], [1, 1]), "above 0"),
        (lambda: best_goodput([1], [1.5]), "from 0 to 1"),
        (lambda: best_goodput([1], [math.nan]), "finite"),
        (lambda: best_goodput([1], [1], math.nan), "max_outage"),
        (lambda: Distortion("uper-tail"), "choose from"),
        (lambda: Distortion("power", 2), "below 1"),
        (lambda: Distortion("mean", 2), "no parameter"),
        (lambda: Distortion(lambda u: u * u), "concave"),
        (lambda: Distortion(lambda u: u / 2), "must be 1"),
        (lambda: Distortion(lambda u: 3 * u - 2 * u * u), "must not fall"),
        (lambda: Distortion("power").best_mixture([1], [1], grid_steps=0), "grid_steps"),
        (lambda: Distortion("power").value([1, 2]), "Discrete"),
        (lambda: Discrete([1, 2], [1, -1]), "at least 0"),
        (lambda: Gaussian(0, 0), "deviation"),
    ],
)
def test_bad_input_names_its_cause(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        mistake()


@pytest.mark.parametrize("grid_steps", [0.1, 2.5, np.int64(0), np.nan, "4"])
def test_a_bad_grid_is_refused_at_once(grid_steps):
    h, started_s = Distortion("power"), time.process_time()
    with pytest.raises(ValueError, match="grid_steps"):
        h.best_mixture([1], [1], grid_steps=grid_steps)
    assert time.process_time() - started_s < 5
