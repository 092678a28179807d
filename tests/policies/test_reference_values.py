"""Cases solved by brute force or by a general solver, checked through the public library."""

import json
import math
from pathlib import Path

import pytest

from linkpilot.policies.bernoulli import kl_lower
from linkpilot.policies.mean_cvar import MeanCvar, MomentBound, Range
from linkpilot.policies.preference import Discrete, Distortion, best_goodput

CASES = json.loads(Path(__file__).with_name("reference_values.json").read_text())["cases"]


def distortion(given):
    return Distortion(given["h"].replace("_", "-"), given["param"])


def objective(given):
    return MeanCvar(mean_weight=given["alpha1"], cvar_weight=given["alpha2"], level=given["pi"])


def in_class(method, given, **arguments):
    known = Range(given.get("floor", 0), given.get("ceiling", math.inf))
    if "B" in given:
        known = MomentBound(given["B"], given["epsilon"])
    value = method(objective(given), given["atoms"], given["weights"], known=known, **arguments)
    return {"value": value}


def described(best):
    return vars(best) | {"mixture": best.shares.tolist(), "feasible": best.reachable}


def solve(kind, given):
    match kind:
        case "preference_value":
            return {"value": distortion(given).value(Discrete(given["atoms"], given["weights"]))}
        case "upper_tail_optimum":
            upper_tail = Distortion("upper-tail", given["gamma"])
            return described(upper_tail.best_mixture(given["rates"], given["p"]))
        case "outage_constrained_optimum":
            return described(best_goodput(given["rates"], given["p"], given["gamma"], excess=False))
        case "concave_optimum":
            return described(distortion(given).best_mixture(given["rates"], given["p"]))
        case "mean_cvar":
            _, cvar, both = (
                p.value(given["atoms"], given["weights"]) for p in objective(given).parts()
            )
            return {"value": both, "cvar": cvar}
        case "lower_index_floor" | "lower_index_moment":
            return in_class(MeanCvar.lower_bound, given, radius=given["radius"])
        case "upper_bound_ceiling" | "upper_bound_moment":
            return in_class(MeanCvar.upper_bound, given, radius=given["radius"])
        case "klinf_lower":
            return in_class(MeanCvar.klinf_lower, given, at_most=given["level"])
        case "klinf_upper":
            return in_class(MeanCvar.klinf_upper, given, at_least=given["level"])
        case "lower_index_two_point":
            nacks, radius = given["nack_fraction"], given["radius"]
            losses = given["loss_ack"], given["loss_nack"]
            value = objective(given).two_point(nacks, *losses, radius=radius)
            return {"value": value, "nack_lower": kl_lower(nacks, radius)}
        case "delivery_time_objective":
            return {
                "value": objective(given).delivery_time(given["nack_probability"], given["rate"])
            }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference_value(case):
    found = solve(case["kind"], case["input"])
    for name, expected in case["expected"].items():
        assert found[name] == pytest.approx(
            math.inf if expected is None else expected, abs=case["abs_tol"]
        )
