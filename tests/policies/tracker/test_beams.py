"""The beam tracker, through the Engine, on small channels whose best arm is plain."""

from collections import deque
from typing import NamedTuple

import numpy as np
import pytest

from linkpilot.api import Measurements, Outcomes, Profile, get_preset
from linkpilot.service import Engine
from linkpilot.sim_client.radio import STEEP_DB, curve

PRESET = get_preset("nr-table2")
RATES, THRESHOLDS_DB = np.array(PRESET.rates), np.array(PRESET.thresholds_db) + 1
SLOT_S, DELAY = 0.0005, 6


class Run(NamedTuple):
    """Arrays are [slot]."""

    beam: np.ndarray
    rate: np.ndarray
    success: np.ndarray
    share: np.ndarray  # of the best arm's goodput


class User:
    def __init__(self, beams=64, timed=True, **fields):
        self.engine, self.beams, self.timed = Engine(), beams, timed
        self.engine.put_profile(Profile(name="dl", preset="nr-table2", beams=beams, **fields))
        self.rng, self.slot, self.waiting = np.random.default_rng(1), 0, deque()

    def paths(self, *paths):
        """Each beam's SNR, from paths given as (position in beams, dB)."""
        apart = np.arange(self.beams) - np.array(paths)[:, :1]
        return (np.array(paths)[:, 1:] - np.minimum(12 * apart**2, 35)).max(axis=0)

    def run(self, channel, slots, reported=None, schedule=1, hold=1):
        """`channel` is each beam's SNR, or gives that from the slot. `reported` picks beams."""
        rows, fallbacks = [], []
        for slot in range(slots):
            snr_db = channel(slot) if callable(channel) else channel
            if slot % (schedule * hold) == 0:
                due = reported and slot % 40 == 0
                self.last = self._step(
                    self._report(snr_db, reported) if due else None, schedule, hold
                )
                fallbacks.append(self.last.fallback[0])
            arm = self.last.schedule[0, slot // hold % schedule]
            beam, rate = divmod(arm, len(RATES))
            success = curve(snr_db[beam] - THRESHOLDS_DB[rate], STEEP_DB)
            best = (RATES * curve(snr_db.max() - THRESHOLDS_DB, STEEP_DB)).max()
            rows.append((beam, rate, success, RATES[rate] * success / max(best, 1e-9)))
            self.waiting.append((arm, int(self.rng.random() < success), self.slot * SLOT_S))
            self.slot += 1
        self.fallbacks = np.array(fallbacks)
        return Run(*map(np.array, zip(*rows, strict=True)))

    def _report(self, snr_db, reported):
        seen_db = self.rng.normal(snr_db, 0.5)
        beams = reported(seen_db)
        return Measurements(np.zeros(len(beams), int), seen_db[beams], beam=beams)

    def _step(self, measurements, schedule, hold):
        heard = [self.waiting.popleft() for _ in range(len(self.waiting) - DELAY + 1)]
        outcomes = None
        if heard:
            arms, acks, time_s = map(np.array, zip(*heard, strict=True))
            outcomes = Outcomes(
                0 * arms, arms, acks, 1 - acks, time_s=time_s if self.timed else None
            )
        return self.engine.step(
            "dl",
            [0],
            outcomes=outcomes,
            measurements=measurements,
            time_s=self.slot * SLOT_S * self.timed,
            schedule=schedule,
            hold=hold,
        )

    def explain(self):
        return self.engine.get_link("dl", 0)


def every_beam(seen_db):
    return np.arange(len(seen_db))


def strongest_four(seen_db):
    return np.argsort(seen_db)[-4:]


@pytest.mark.parametrize(("beams", "best"), [(2, 1), (64, 41), (512, 333)])
def test_finds_the_best_beam_from_acks_alone(beams, best):
    user = User(beams)
    run = user.run(user.paths((best, 18), (best // 3, 9)), 6000 + 16 * beams)
    assert np.mean(run.beam[-2000:] == best) > 0.9
    assert run.share[-2000:].mean() > 0.87


@pytest.mark.parametrize(
    ("fields", "least"),
    [({}, 0.87), ({"neighbours": []}, 0.72), ({"timed": False}, 0.85)],
    ids=["neighbours", "no neighbours", "a clock that stands still"],
)
def test_follows_a_moving_user(fields, least):
    user = User(32, **fields)
    run = user.run(lambda slot: user.paths((5 + slot / 1000, 20)), 8000)
    assert run.share[1000:].mean() > least


def test_declared_neighbours_need_not_be_adjacent_numbers():
    order = np.random.default_rng(2).permutation(64)
    shares = []
    for neighbours in (np.column_stack([order[:-1], order[1:]]).tolist(), None):
        user = User(neighbours=neighbours)
        run = user.run(
            lambda slot, user=user: user.paths((5 + slot / 400, 20))[np.argsort(order)], 6000
        )
        shares.append(run.share[1000:].mean())
    told, misled = shares
    assert told > misled + 0.05
    assert misled > 0.4


@pytest.mark.parametrize(("reported", "patience"), [(None, 250), (every_beam, 50)])
def test_leaves_a_blocked_beam_and_returns(reported, patience):
    user = User()
    clear, blocked = user.paths((10, 22), (50, 13)), user.paths((10, -8), (50, 13))
    user.run(clear, 3000, reported)
    assert user.run(blocked, 800, reported).share[patience:].mean() > 0.75
    assert user.run(clear, 1500, reported).share[patience:].mean() > 0.85


def test_finds_a_better_path_that_appears_far_away():
    user = User(16)
    user.run(user.paths((3, 10)), 6000)
    run = user.run(user.paths((3, 10), (12, 20)), 7000)
    assert np.mean(run.beam[5000:] == 12) > 0.9


def test_one_report_of_all_beams_is_enough_to_start():
    user = User()
    run = user.run(user.paths((37, 15)), 40, every_beam)
    assert run.beam[0] == 37
    assert run.share.mean() > 0.65


def test_reports_of_the_strongest_beams_save_probes():
    def probes(reported):
        user = User()
        run = user.run(user.paths((10, 20), (30, 12), (50, 9)), 4000, reported)
        return np.sum(run.beam[1000:] != 10)

    assert probes(strongest_four) < probes(lambda seen_db: [10]) / 2


def test_reports_of_a_few_fixed_beams_do_not_hide_the_others():
    user = User()
    user.run(user.paths((10, 20), (50, 14)), 3000, lambda seen_db: [9, 10, 11])
    run = user.run(user.paths((10, 0), (50, 14)), 1000, lambda seen_db: [9, 10, 11])
    assert np.mean(run.beam[400:] == 50) > 0.8


@pytest.mark.parametrize(("schedule", "hold", "least"), [(20, 1, 0.8), (200, 1, 0.6), (1, 20, 0.6)])
def test_follows_a_user_with_fewer_calls(schedule, hold, least):
    user = User(16)
    run = user.run(lambda slot: user.paths((3 + slot / 3000, 20)), 16_000, None, schedule, hold)
    assert run.share[4000:].mean() > least


def test_no_arm_or_fallback_is_a_barred_one():
    user = User(8)
    channel = user.paths((2, 24), (6, 16))
    user.run(channel, 1000)
    for beams, top_rate, best in (([0, 5, 6, 7], 27, 6), ([2, 6], 5, None), ([1, 2], 20, 2)):
        allowed = [beam * 28 + rate for beam in beams for rate in range(2, top_rate + 1)]
        user.engine.set_allowed_arms("dl", 0, allowed)
        run = user.run(channel, 2000)
        assert np.isin([run.beam * 28 + run.rate, user.fallbacks], allowed).all()
        assert run.success[-500:].mean() > 0.85
        assert best is None or np.mean(run.beam[-500:] == best) > 0.9


def test_the_fallback_is_a_safe_rate_on_the_serving_beam():
    user = User(16)
    user.run(user.paths((9, 18)), 2000)
    beam, rate = np.divmod(user.fallbacks[-1000:], 28)
    assert np.mean((beam == 9) & (THRESHOLDS_DB[rate] < 17)) > 0.97


def test_a_blackout_is_flagged_and_leaves_no_debt():
    user = User(16)
    channel = user.paths((9, 18))
    user.run(channel, 2000)
    assert not user.last.target_unreachable[0]
    user.run(channel - 50, 6000)
    assert user.last.target_unreachable[0]
    assert user.run(channel, 1000).share[300:].mean() > 0.8
    assert not user.last.target_unreachable[0]


def test_one_lost_schedule_is_not_taken_for_a_blackout():
    user = User(8)
    user.run(user.paths((2, 20), (6, 12)), 4000, every_beam, schedule=200)
    user.engine.step("dl", outcomes=Outcomes([0], user.last.fallback, acks=0, nacks=200))
    assert not user.engine.step("dl", [0]).target_unreachable[0]


def test_losses_that_hit_every_beam_are_flagged_and_do_not_unseat_the_best():
    user = User(16)
    channel = user.paths((9, 18), (3, 10))
    run = user.run(lambda slot: channel - 60 * (user.rng.random() < 0.25), 8000)
    assert np.mean(run.beam[4000:] == 9) > 0.8
    assert RATES[run.rate[4000:]].mean() > 0.8 * RATES[THRESHOLDS_DB < 17.5].max()
    assert user.last.target_unreachable[0]


@pytest.mark.parametrize("max_outage", [0.1, 0.04])
def test_keeps_the_target_through_blockages(max_outage):
    user = User(32, max_outage=max_outage)

    def channel(slot):
        return user.paths((4 + slot / 2000, 20 - 25 * (slot % 2000 > 1500)), (25, 11))

    run = user.run(channel, round(1000 / max_outage))
    assert 1 - run.success.mean() < 1.1 * max_outage


def test_a_long_pause_makes_it_look_again():
    user = User(16)
    user.run(user.paths((3, 20)), 2000)
    user.waiting.clear()
    user.slot += 1_000_000
    assert user.run(user.paths((12, 20)), 600).share[200:].mean() > 0.8


def test_learns_from_huge_counts_on_arms_that_it_did_not_advise():
    user = User(16)
    for step in range(3):
        outcomes = Outcomes([0, 0], [7 * 28 + 20, 0], acks=[2**24, 0], nacks=[5, 2**24])
        decisions = user.engine.step("dl", [0], outcomes=outcomes, time_s=step / 100)
    assert decisions.fallback[0] // 28 == 7
    assert np.isfinite([arm.estimate for arm in user.explain().arms]).all()


def test_explains_every_arm_and_changes_nothing():
    asked, left_alone = User(16), User(16)
    channel = asked.paths((9, 18))
    for user in (asked, left_alone):
        user.run(channel, 2000)
    detail = asked.explain()
    assert detail.details["serving_beam"] == 9
    assert detail.details["snr_db"] == pytest.approx(17, abs=1.5)
    assert sum(arm.share for arm in detail.arms[9 * 28 : 10 * 28]) > 0.8
    assert all(0 <= arm.lower <= arm.estimate <= arm.upper <= 1 for arm in detail.arms)
    assert detail.arms[9 * 28 + 10].estimate > 0.9 > 0.3 > detail.arms[2 * 28 + 10].estimate
    assert np.array_equal(asked.run(channel, 300), left_alone.run(channel, 300))


def test_acks_overrule_the_reports_of_a_beam_with_interference():
    class Interfered(User):
        def _report(self, snr_db, reported):
            return super()._report(snr_db + np.array([0, 17, 0, 0]), reported)

    run = Interfered(4).run(np.array([2.0, 7, 16, 3]), 3000, every_beam)
    assert run.share[2000:].mean() > 0.9
