import doctest
import math

import numpy as np
import pytest
from scipy import optimize, stats

from linkpilot.policies import mean_cvar
from linkpilot.policies.bernoulli import kl, kl_upper
from linkpilot.policies.mean_cvar import ContradictedBoundError, MeanCvar, MomentBound, Range

OBJECTIVE = MeanCvar(level=0.9)


def true_parts(law):
    cvar = law.expect(lb=law.ppf(0.9), conditional=True)
    return law.mean(), cvar, law.mean() + cvar


def slow_lower_bound(objective, atoms, weights, radius):
    """The primal, for a floor of 0: the best distribution in the ball, for each z in turn."""
    support, values = np.append(0, atoms), []
    limits = [
        {"type": "eq", "fun": lambda mass: mass.sum() - 1},
        {"type": "ineq", "fun": lambda mass: radius - weights @ np.log(weights / mass[1:])},
    ]
    for z in support:
        tail = z + np.maximum(support - z, 0) / (1 - objective.level)
        cost = objective.mean_weight * support + objective.cvar_weight * tail
        start, box = np.append(radius / 2, weights) / (1 + radius / 2), [(1e-12, 1)] * len(support)
        unit = cost.max()
        found = optimize.minimize(
            (cost / unit).dot, start, bounds=box, constraints=limits, tol=1e-12
        )
        values.append(found.fun * unit)
    return min(values)


def test_the_docstring_runs():
    assert doctest.testmod(mean_cvar) == (0, 1)


@pytest.mark.parametrize("seen", [0, 1e-9, 0.01, 0.5, 0.97, 1 - 1e-6])
@pytest.mark.parametrize("radius", [1e-8, 1e-3, 0.3, 5])
def test_the_bernoulli_bound_matches_bisection(seen, radius):
    low, high = seen, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle < 1 and kl(seen, middle) <= radius else (low, middle)
    assert kl_upper(float(seen), float(radius)) - seen == pytest.approx(low - seen, rel=1e-5)


def test_the_floor_index_matches_the_primal():
    rng = np.random.default_rng(0)
    for _ in range(15):
        atoms, weights = np.sort(rng.lognormal(1, 1, 5)), rng.dirichlet([3] * 5)
        objective = MeanCvar(mean_weight=rng.uniform(), level=rng.uniform(0.3, 0.95))
        radius = 10 ** rng.uniform(-2.5, 0)
        slow = slow_lower_bound(objective, atoms, weights, radius)
        assert objective.lower_bound(atoms, weights, radius=radius) == pytest.approx(slow, 1e-4)


def test_no_distribution_in_the_moment_class_and_the_ball_escapes_the_bounds():
    rng, known, radius = np.random.default_rng(1), MomentBound(9, 0.7), 0.4
    for atoms in ([-3, -2, -0.5], [-2, 0.5, 3], [0.5, 1, 4]):
        weights, objective = rng.dirichlet([5] * 3), MeanCvar(level=rng.uniform(0.2, 0.9))
        values = []
        for _ in range(1500):
            support, mass = np.append(atoms, rng.uniform(-9, 12)), rng.dirichlet([*6 * weights, 1])
            if weights @ np.log(weights / mass[:3]) <= radius and mass @ abs(support) ** 1.7 <= 9:
                values.append(objective.value(support, mass))
        lower = objective.lower_bound(atoms, weights, radius=radius, known=known)
        upper = objective.upper_bound(atoms, weights, radius=radius, known=known)
        assert lower <= min(values) <= max(values) <= upper
        assert max(values) - min(values) > 0.7 * (upper - lower)


def test_the_two_point_index_is_the_floor_index():
    by_floor = OBJECTIVE.lower_bound([3, 5], [0.8, 0.2], radius=0.1, known=Range(3))
    assert OBJECTIVE.two_point(0.2, 3, 5, radius=0.1) == pytest.approx(by_floor)


@pytest.mark.parametrize("nack_chance", [0, 0.05, 0.1, 0.5, 0.9])
def test_delivery_time_matches_the_geometric_distribution(nack_chance):
    attempts = np.arange(1, 600)
    weights = nack_chance ** (attempts - 1.0)
    assert OBJECTIVE.delivery_time(nack_chance, 4) == pytest.approx(
        OBJECTIVE.value(attempts / 4, weights)
    )


@pytest.mark.parametrize("law", [stats.pareto(2.5), stats.lognorm(1)], ids=["pareto", "lognormal"])
def test_intervals_cover_the_truth_at_every_look(law):
    rng, truths, known = np.random.default_rng(2), true_parts(law), MomentBound(law.moment(2))
    runs, misses = 30, np.zeros((2, 3))
    for _ in range(runs):
        losses, missed = law.rvs(400, random_state=rng), np.zeros((2, 3), bool)
        for count in (3, 20, 100, 400):
            for row, loss_class in enumerate([known, Range(0)]):
                found = OBJECTIVE.intervals(losses[:count], known=loss_class, confidence=0.8)
                missed[row] |= [
                    not a.lower <= b <= a.upper for a, b in zip(found, truths, strict=True)
                ]
        misses += missed
    assert misses.max() <= 0.2 * runs
    # Covering is easy if the interval is everything.
    lower, _, upper = OBJECTIVE.intervals(law.rvs(20_000, random_state=rng), known=known).objective
    assert 0.8 * truths[2] < lower < truths[2] < upper < 1.3 * truths[2]


def test_a_floor_alone_gives_no_upper_end_and_a_ceiling_does():
    assert OBJECTIVE.intervals([1, 2, 3]).mean.upper == math.inf
    assert 2 < OBJECTIVE.intervals([1, 2, 3], [50, 50, 50], known=Range(0, 10)).mean.upper < 4


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_bounds_scale_with_the_unit(unit):
    losses = np.random.default_rng(3).lognormal(size=50)
    plain = OBJECTIVE.intervals(losses, known=MomentBound(10))
    scaled = OBJECTIVE.intervals(losses * unit, known=MomentBound(10 * unit**2))
    assert np.array(scaled) / unit == pytest.approx(np.array(plain), rel=1e-5)


def test_a_large_sample_is_widened_and_only_slightly():
    losses = np.random.default_rng(4).lognormal(size=4097)
    exact, skipping = (OBJECTIVE.lower_bound(x, radius=0.003) for x in (losses[:-1], losses))
    assert skipping == pytest.approx(exact, rel=0.003)


def test_a_contradicted_bound_is_an_error():
    with pytest.raises(ContradictedBoundError, match="contradict"):
        OBJECTIVE.intervals([10] * 500, known=MomentBound(4))
    with pytest.raises(ContradictedBoundError, match="arm 1"):
        OBJECTIVE.regret_lower_bound([[1], [10]], known=MomentBound(4))


def test_the_regret_bound_for_means_of_coins_is_that_of_lai_and_robbins():
    chances = [0.2, 0.3, 0.5]
    bound = MeanCvar(cvar_weight=0).regret_lower_bound([[0, 1]] * 3, [[1 - q, q] for q in chances])
    assert bound == pytest.approx(sum((q - 0.2) / kl(q, 0.2) for q in chances[1:]), rel=1e-5)


def test_klinf_is_infinite_beyond_the_class():
    assert OBJECTIVE.klinf_lower([1, 2], at_most=-1) == math.inf
    assert OBJECTIVE.klinf_upper([1, 2], at_least=99, known=MomentBound(4)) == math.inf


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: MeanCvar(level=1), "level"),
        (lambda: MeanCvar(mean_weight=0, cvar_weight=0), "not both 0"),
        (lambda: MomentBound(0), "bound"),
        (lambda: Range(2, 1), "ceiling"),
        (lambda: OBJECTIVE.value([]), "one number or more"),
        (lambda: OBJECTIVE.value([1, math.inf]), "finite"),
        (lambda: OBJECTIVE.value([1, 2], [1]), "expected 2"),
        (lambda: OBJECTIVE.intervals([1, -1]), "below the floor"),
        (lambda: OBJECTIVE.intervals([1], confidence=95), "confidence"),
        (lambda: OBJECTIVE.intervals([1], known=4), "Range or a MomentBound"),
        (lambda: OBJECTIVE.lower_bound([1], radius=0), "radius"),
        (lambda: OBJECTIVE.two_point(2, 0, 1), "nack_chance"),
    ],
)
def test_bad_input_names_its_cause(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        mistake()
