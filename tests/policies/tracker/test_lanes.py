"""Vector code against numpy and scipy."""

import numpy as np
import pytest
from scipy.stats import norm

from linkpilot.policies.jit import kernel
from linkpilot.policies.tracker.lanes import (
    LANES,
    LANES_FIELD,
    if_positive,
    least,
    most,
    total,
    with_lanes,
)
from linkpilot.policies.tracker.normal import cdf, exp, log, rough_quantile, sine_and_cosine

NAMES = ("x", "exp", "log", "cdf", "quantile", "sine", "cosine", "mixed")
ROW = np.dtype([*((name, LANES_FIELD) for name in NAMES), ("total", np.float64)])


@kernel
def evaluate(rows):
    for each in rows:
        row = with_lanes(each)
        row.exp, row.log, row.cdf = exp(row.x), log(row.x), cdf(row.x)
        row.quantile, row.total = rough_quantile(row.x), total(row.x)
        row.sine, row.cosine = sine_and_cosine(row.x)
        row.mixed = if_positive(row.x, least(2, row.x) / 4, most(-abs(row.x), -3) - 1)


def results(values):
    rows = np.zeros(len(values) // LANES, ROW)
    rows["x"] = values.reshape(-1, LANES)
    evaluate(rows)
    return rows


@pytest.mark.parametrize(
    ("name", "values", "expected", "relative", "absolute"),
    [
        ("exp", np.linspace(-25, 25, 1600), np.exp, 1e-4, 0),
        ("log", np.geomspace(1e-12, 1e12, 1600), np.log, 0, 1e-4),
        ("cdf", np.linspace(-7, 7, 1600), norm.cdf, 1e-4, 0),
        ("quantile", norm.cdf(np.linspace(-3.7, 3.7, 1600)), norm.ppf, 0, 0.08),
        ("sine", np.linspace(-60, 60, 1600), np.sin, 0, 1e-4),
        ("cosine", np.linspace(-60, 60, 1600), np.cos, 0, 1e-4),
    ],
)
def test_functions_match(name, values, expected, relative, absolute):
    rows = results(values)
    np.testing.assert_allclose(rows[name], expected(rows["x"].astype(float)), relative, absolute)


def test_numbers_mix_with_lanes_and_lanes_add_up():
    rows = results(np.linspace(-5, 6, 64))
    x = rows["x"]
    expected = np.where(x > 0, np.minimum(2, x) / 4, np.maximum(x, -3) - 1)
    np.testing.assert_allclose(rows["mixed"], expected)
    np.testing.assert_allclose(rows["total"], x.sum(axis=1), rtol=1e-6)
