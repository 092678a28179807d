"""`solve` and `reproduce`."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from linkpilot.api import InvalidError
from linkpilot.api.presets import get_preset
from linkpilot.cli.main import build_app
from linkpilot.sim_client.radio import Radio


def linkpilot(command, *more):
    done = CliRunner().invoke(
        build_app(), [*command.split(), *map(str, more)], catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    return done.stdout


def test_solve_prints_the_papers_example():
    printed = linkpilot("solve --rates 2,3,4 --success 1,0.6,0 --objective upper-tail")
    assert "75.0%" in printed
    assert "Best mixture: preference 2.1667, goodput 1.95, outage 10.00%" in printed
    assert "Best single arm (2): preference 2, goodput 2, outage 0.00%" in printed


def test_solve_keeps_the_target_with_a_mixture_and_with_one_arm(tmp_path):
    found = json.loads(
        linkpilot("solve --rates 10,2 --success 0.5,1 --json --plot", tmp_path / "a.png")
    )
    assert found["mixture"]["shares"] == pytest.approx([0.2, 0.8])
    assert (found["mixture"]["goodput"], found["best_arm"]["goodput"]) == pytest.approx((2.6, 2))
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_solve_says_when_no_arm_keeps_the_target():
    assert "No arm keeps the target" in linkpilot("solve --rates 1,2 --success 0.75,0.7")


@pytest.mark.parametrize(("fading", "k_factor"), [("--rayleigh", 0), ("--rician 6", 6)])
def test_solve_averages_over_fading_as_a_simulation_does(fading, k_factor):
    found = json.loads(linkpilot(f"solve --snr-db 15 --spread-db 3 {fading} --json"))
    real, imaginary, shadow = np.random.default_rng(0).normal(size=(3, 100_000))
    power = ((real + np.sqrt(2 * k_factor)) ** 2 + imaginary**2) / (2 + 2 * k_factor)
    radio = Radio(thresholds_db=np.array(get_preset("nr-table2").thresholds_db))
    simulated = radio.success(15 + 3 * shadow + 10 * np.log10(power)).mean(axis=0)
    assert found["success"] == pytest.approx(simulated, abs=0.005)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "give --rates and --success"),
        ("--success 1", "give --rates and --success"),
        ("--rates 1,2 --snr-db 3", "give --rates and --success"),
        ("--rates 1,2 --success 1", "2 rates but 1 chances"),
        ("--rates 1,x --success 1,1", "--rates takes numbers"),
        ("--rates 1 --success 90", "from 0 to 1"),
        ("--rates 1 --success 1 --rayleigh", "need --snr-db"),
        ("--snr-db nan", "--snr-db must lie"),
        ("--snr-db 9 --preset nr-tabel2", "did you mean"),
        ("--snr-db 9 --objective power --max-outage 0.1", "caps nothing"),
        ("--snr-db 9 --plot a.txt", "must end in"),
    ],
)
def test_solve_names_a_mistake(options, cause):
    with pytest.raises(InvalidError, match=cause):
        linkpilot(f"solve {options}")


def test_reproduce_reports_that_ucb1_leads_at_the_papers_horizons(tmp_path):
    printed = linkpilot("reproduce --paper param-ucb-m --horizon 3000 --runs 8 --plots", tmp_path)
    assert "U = 2.1667" in printed
    assert "That does not hold here" in printed
    assert "published, κ = 1: from T = 3,000" in printed
    assert (tmp_path / "param-ucb-m.png").read_bytes().startswith(b"\x89PNG")


def test_reproduce_puts_the_second_paper_between_its_bound_and_truncation(tmp_path):
    command = "reproduce --paper ra-klinf-lcb --horizon 3000 --runs 4 --json --plots"
    found = json.loads(linkpilot(command, tmp_path))["ra-klinf-lcb"]["lognormal"]
    published, truncation = (
        found["curves"][name]["regret"][-1] for name in ("published", "truncation LCB")
    )
    assert found["objectives"] == pytest.approx([14.6, 22.7, 23.3], abs=0.05)
    assert 0 < found["bound_per_log"] * np.log(3000) < published < truncation / 2
    assert (tmp_path / "ra-klinf-lcb.png").read_bytes().startswith(b"\x89PNG")
