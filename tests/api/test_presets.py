import json
from pathlib import Path

import numpy as np
import pytest

from linkpilot.api import PRESET_NAMES, InvalidError, Profile, get_preset
from linkpilot.api.expansion import expand

DATA = Path(__file__).parents[3] / "shared" / "data"


def reference(name):
    if not (DATA / name).exists():
        pytest.skip(f"the reference tables are not in {DATA}")
    return json.loads((DATA / name).read_text())


@pytest.mark.parametrize(
    ("name", "arms", "top_rate"),
    [
        ("nr-table1", 29, 5.5547),
        ("nr-table2", 28, 7.4063),
        ("nr-table3", 29, 4.5234),
        ("lte", 29, 6.116),
        ("802.11a", 8, 54),
        ("802.11g", 12, 54),
        ("802.11n-40mhz-2ss-gi400", 16, 300),
        ("802.11ac-80mhz-2ss-gi400", 10, 866.67),
        ("802.11ac-upto-80mhz-2ss-gi400", 60, 866.67),
        ("802.11ax-160mhz-4ss-gi800", 12, 4803.9),
    ],
)
def test_well_known_top_rates(name, arms, top_rate):
    rates = get_preset(name).rates
    assert len(rates) == arms
    assert rates[-1] == pytest.approx(top_rate, rel=1e-4)


def test_the_arm_is_the_mcs_even_where_rates_do_not_rise():
    assert get_preset("nr-table1").rates[17] < get_preset("nr-table1").rates[16]
    assert get_preset("lte").rates[9] == get_preset("lte").rates[10]
    assert get_preset("802.11ac-80mhz-3ss-gi800").excluded_arms == (6,)


def test_every_preset_expands_to_a_tracker_and_stays_so():
    for name in PRESET_NAMES:
        profile = expand(Profile(name=name, preset=name))
        assert profile.policy == "tracker"
        assert expand(profile) == profile


def test_an_unknown_preset_suggests_the_nearest():
    with pytest.raises(InvalidError, match="did you mean 'nr-table2'"):
        get_preset("NR_table2")


def test_rates_match_the_reference_tables():
    tables = reference("radio_tables.json")
    for table in ("table1", "table2", "table3"):
        expected = [row["se"] for row in tables["nr_mcs"][table]]
        assert get_preset(f"nr-{table}").rates == pytest.approx(expected, abs=1e-4)
    expected = [row["bits_per_re"] for row in tables["lte"]["dl"]]
    assert get_preset("lte").rates == pytest.approx(expected, abs=1e-4)
    for key, standard in {"ht_11n": "n", "vht_11ac": "ac", "he_11ax": "ax"}.items():
        for mode, expected in tables["wifi"][key]["mbps"].items():
            width, guard_us = mode.lower().split("_gi")
            name = f"802.11{standard}-{width}-1ss-gi{round(float(guard_us) * 1000)}"
            assert get_preset(name).rates == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("table", ["table1", "table2"])
def test_thresholds_lie_near_simulated_ldpc_curves(table):
    rows = reference("bler_fit.json")["tables"][f"pdsch_{table}"]["cbs_500"]
    thresholds_db = get_preset(f"nr-{table}").thresholds_db
    errors_db = [
        thresholds_db[row["mcs"]] - (row["snr10_est_db"] - row["width_est_db"] / 2) for row in rows
    ]
    assert np.abs(errors_db).mean() < 0.5
    assert np.abs(errors_db).max() < 1.5
