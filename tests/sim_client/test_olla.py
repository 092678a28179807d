import numpy as np
import pytest

from linkpilot.api import get_preset
from linkpilot.sim_client.olla import (
    OllaRule,
    ladder_of,
    new_olla,
    olla_choose,
    olla_measure,
    olla_observe,
    sionna_rule,
    srsran_rule,
)
from linkpilot.sim_client.radio import Radio

NR = get_preset("nr-table2")
LADDER = ladder_of(NR.rates, NR.thresholds_db)


@pytest.mark.parametrize("report_db", [np.nan, 9.0])
@pytest.mark.parametrize("rule", [sionna_rule(), OllaRule(0.02, 0.3)])
def test_outage_settles_at_the_target(rule, report_db):
    success = Radio(thresholds_db=np.array(NR.thresholds_db) + 2).success(6.0)
    state, acked = new_olla([rule], LADDER), []
    olla_measure(state, 0, report_db)
    for luck in np.random.default_rng(0).random(8000):
        arm = olla_choose(state, 0, LADDER)
        acked.append(int(luck < success[arm]))
        olla_observe(state, 0, LADDER, arm, acked[-1], 1 - acked[-1])
    assert 1 - np.mean(acked[1000:]) == pytest.approx(rule.target, rel=0.1)


def test_it_sends_the_fastest_arm_whose_nominal_loss_is_within_the_target():
    nominal = Radio(thresholds_db=np.array(NR.thresholds_db))
    for report_db in np.arange(-2, 30, 0.37):
        state = new_olla([sionna_rule()], LADDER)
        olla_measure(state, 0, report_db)
        fits = np.flatnonzero(nominal.success(report_db) >= 0.9)
        assert olla_choose(state, 0, LADDER) == fits.max()


def test_srsrans_steps_and_clamp():
    state = new_olla([srsran_rule(downlink=False)], LADDER)
    olla_measure(state, 0, 10.0)
    olla_observe(state, 0, LADDER, 10, 3, 2)
    assert state["offset_db"][0] == pytest.approx(3 * 0.001 - 2 * 0.099)
    olla_observe(state, 0, LADDER, 10, 0, 1000)
    assert state["offset_db"][0] == -5


def test_srsrans_rule_does_not_wind_up_at_either_end():
    state = new_olla([srsran_rule()], LADDER)
    olla_observe(state, 0, LADDER, 27, 1000, 0)
    olla_observe(state, 0, LADDER, 0, 0, 1000)
    assert state["offset_db"][0] == 0


def test_the_ladder_leaves_out_arms_that_are_excluded_or_no_faster_than_a_safer_one():
    ladder = ladder_of([6, 1, 9, 2, 12], [0.3, -4.5, 2.8, 0.5, 3.3], excluded=[4])
    assert ladder.arms.tolist() == [1, 0, 2]
