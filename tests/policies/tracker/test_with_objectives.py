"""The papers' objectives on the tracker's estimates, through the Engine."""

import numpy as np
import pytest
from scenario import SLOT_S, Scenario, curves

from linkpilot.api import Flag, Outcomes, Profile, get_preset
from linkpilot.policies.mean_cvar import MeanCvar
from linkpilot.policies.preference import Discrete, Distortion
from linkpilot.service.engine import Engine
from linkpilot.sim_client.channels.beams import BeamChannel
from linkpilot.sim_client.channels.snr import SNR_CHANNELS, sample

WIFI = "802.11n-20mhz-2ss-gi800"
DISTORTIONS = ("mean", "upper-tail", "lower-tail", "power", "dual-power", "quadratic")
LOSSES = ("shortfall", "delivery-time")


def fields_of(objective):
    is_loss = objective in LOSSES
    return {"objective": "mean-cvar", "loss": objective} if is_loss else {"objective": objective}


def scores(objective, rates, acked):
    """Of each link's run, from [slot, link]. Higher is better."""

    def score(rates, acked):
        if objective == "delivery-time":
            return 1 / MeanCvar(level=0.95).value(np.diff(np.cumsum(1 / rates)[acked]))
        if objective == "shortfall":
            return -MeanCvar(level=0.8).value(-rates * acked)
        return Distortion(objective).value(Discrete(*np.unique(rates * acked, return_counts=True)))

    return np.array([score(*link) for link in zip(rates.T, acked.T, strict=True)])


def play(snr_db, preset="nr-table2", skipped=500, **fields):
    """The rates sent on snr_db[slot, link, beam], and which got through."""
    (slots, links, beams), rng = snr_db.shape, np.random.default_rng(0)
    engine, ids, table = Engine(), np.arange(links), get_preset(preset)
    engine.put_profile(Profile(name="p", preset=preset, beams=beams, seed=0, **fields))
    arms, acked, outcomes = np.empty((slots, links), int), np.empty((slots, links), bool), None
    for slot in range(slots):
        arms[slot] = engine.step("p", ids, outcomes=outcomes, time_s=slot * SLOT_S).arm
        beam, rate = np.divmod(arms[slot], len(table.rates))
        acked[slot] = rng.random(links) < curves(snr_db[slot, ids, beam], preset)[ids, rate]
        outcomes = Outcomes(ids, arms[slot], acked[slot], ~acked[slot], time_s=slot * SLOT_S)
    return np.tile(table.rates, beams)[arms[skipped:]], acked[skipped:]


@pytest.fixture(scope="module", params=["cellular", "wifi", "beams"])
def moving(request):
    """A preset, its channels, and the goodput tracker's run on them."""
    rng = np.random.default_rng(7)
    if request.param == "beams":
        snr_db = sample(BeamChannel(beams=6), 4000, 12, rng)
    else:
        names = "shadowing", "rayleigh", "rician"
        snr_db = np.hstack([sample(SNR_CHANNELS[name], 4000, 4, rng) for name in names])[..., None]
    preset = WIFI if request.param == "wifi" else "nr-table2"
    return preset, snr_db, play(snr_db, preset)


@pytest.mark.parametrize("objective", ["upper-tail", "lower-tail", "power", *LOSSES])
def test_beats_the_bandit_and_matches_goodput_on_moving_channels(moving, objective):
    preset, snr_db, goodput_run = moving
    ours, bandit = (
        scores(objective, *play(snr_db, preset, policy=policy, **fields_of(objective))).mean()
        for policy in ("tracker", None)
    )
    assert ours >= 1.05 * bandit
    least_gain = 1.05 if objective == "lower-tail" else 0.99  # level, within these runs' noise
    assert ours >= least_gain * scores(objective, *goodput_run).mean()


@pytest.mark.parametrize("objective", [*DISTORTIONS, *LOSSES])
def test_nears_the_exact_optimum_on_a_still_channel(objective):
    snr_db, rates = np.linspace(6, 22, 32), np.array(get_preset("nr-table2").rates)
    still_db = np.broadcast_to(snr_db[:, None], (8000, 32, 1))
    run = play(still_db, skipped=2000, policy="tracker", **fields_of(objective))

    def optimum(success):
        arms = list(zip(1 - success, rates, strict=True))
        if objective == "delivery-time":
            return 1 / min(MeanCvar(level=0.95).delivery_time(*arm) for arm in arms)
        if objective == "shortfall":
            return -min(MeanCvar(level=0.8).two_point(nack, -rate, 0.0) for nack, rate in arms)
        return Distortion(objective).best_mixture(rates, success).value

    assert (scores(objective, *run) / [optimum(each) for each in curves(snr_db)]).mean() >= 0.98


def test_schedules_realise_the_papers_mixture(engine):
    """Rate 2 always gets through and rate 3 in 60%. The best mixture gives rate 3 a quarter."""
    fields = {"policy": "tracker", "objective": "upper-tail"}
    engine.put_profile(Profile(name="p", rates=[2, 3], thresholds_db=[0, 8], **fields))
    rng, outcomes, schedules = np.random.default_rng(0), None, []
    for turn in range(200):
        arms = engine.step("p", [1], outcomes=outcomes, schedule=40, time_s=turn * 0.02).schedule[0]
        acked = rng.random(40) < np.array([1, 0.6])[arms]
        sent_s = turn * 0.02 + np.arange(40) * SLOT_S
        outcomes = Outcomes([1] * 40, arms, acked, ~acked, time_s=sent_s)
        schedules.append(arms)
    shares = np.mean(schedules[50:], axis=1)
    assert shares.mean() == pytest.approx(0.25, abs=0.04)
    assert np.mean((shares > 0) & (shares < 0.75)) > 0.8


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("objective", ["power", "lower-tail"])
def test_no_outage_is_flagged_or_priced(engine, objective, beams):
    scenario = Scenario(engine, 4, policy="tracker", objective=objective, beams=beams)
    scenario.rates = np.tile(scenario.rates, beams)
    success = np.tile(curves([20, 20, -30, -30]) * [[1], [0.7], [1], [1]], beams)
    played = scenario.play(success, 1500)
    assert not (played.flags & Flag.TARGET_UNREACHABLE).any()
    assert "outage_price" not in scenario.detail(1).details


@pytest.mark.parametrize("objective", ["mean", "power", "shortfall"])
def test_loss_that_no_rate_avoids_does_not_lower_the_rate(engine, objective):
    scenario = Scenario(engine, 8, policy="tracker", **fields_of(objective))
    assert scenario.play(0.7 * curves(np.linspace(10, 22, 8)), 3000).share(1000).mean() > 0.9


def test_a_parameter_changes_in_place(engine):
    fields = {"policy": "tracker", "objective": "lower-tail"}
    scenario = Scenario(engine, 8, objective_parameter=0.9, **fields)
    success = curves(np.linspace(12, 20, 8), scale_db=1.0)
    bold = scenario.play(success, 2000).outage(500).mean()
    engine.put_profile(
        Profile(name="test", preset="nr-table2", seed=1, objective_parameter=0.05, **fields)
    )
    assert sum(arm.count for arm in scenario.detail(0).arms) > 100
    assert scenario.play(success, 500).outage().mean() < bold / 3


def test_a_link_shows_its_objective(engine):
    scenario = Scenario(engine, 1, policy="tracker", objective="mean-cvar")
    success = curves([16])
    played = scenario.play(success, 12_000)
    detail, top_rate = scenario.detail(0), scenario.rates.max()
    usual = np.bincount(played.arms[:, 0]).argmax()
    rate, nack = scenario.rates[usual], 1 - success[0, usual]
    exact = MeanCvar(level=0.8).two_point(nack, top_rate - rate, top_rate)
    assert detail.details["objective_value"] == pytest.approx(exact, rel=0.05)
    assert detail.details["value_at_risk"] == pytest.approx(top_rate - rate)
    assert detail.arms[usual].estimate == pytest.approx(exact, rel=0.05)
    assert detail.arms[usual].details["ack_chance"] == pytest.approx(1 - nack, abs=0.03)


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("objective", ["power", "delivery-time"])
def test_a_links_decisions_do_not_depend_on_its_neighbours(objective, beams):
    """Links share the space in which their worths are worked out."""
    snr_db = sample(BeamChannel(beams=3), 300, 4, np.random.default_rng(1))[..., :beams]
    engine, thresholds_db = Engine(), np.array(get_preset("nr-table2").thresholds_db)
    runs = []
    for name, ids in (("alone", np.array([3])), ("last", np.arange(4))):
        fields = {"policy": "tracker", "beams": beams, **fields_of(objective)}
        engine.put_profile(Profile(name=name, preset="nr-table2", **fields))
        outcomes, chosen = None, []
        for slot, now_db in enumerate(snr_db):
            told = engine.step(
                name, ids, outcomes=outcomes, schedule=3, time_s=slot * SLOT_S, cell=name
            )
            acked = now_db[ids, told.arm // 28] > thresholds_db[told.arm % 28]
            outcomes = Outcomes(ids, told.arm, acked, ~acked)
            chosen.append(told.schedule[-1].tolist())
        runs.append(chosen)
    assert runs[0] == runs[1]
