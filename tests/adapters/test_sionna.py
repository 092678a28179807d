"""Against the real Sionna, which only `make test-system` installs: hence the late imports."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from linkpilot.api import InvalidError

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]
COMPARISON = ROOT / "benchmarks" / "against_sionna.py"
ELEMENTS = 1_000


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture
def phy():
    from sionna.phy import config
    from sionna.sys import PHYAbstraction

    config.seed = 0
    return PHYAbstraction()


@pytest.fixture
def adaptation(phy):
    from linkpilot.adapters.sionna import LinkAdaptation

    return lambda *arguments, **options: LinkAdaptation(phy, *arguments, **options)


def settle(torch, phy, choose, sinr_db, slots=150, **table):
    """The usual MCS of each user, late in Sionna's usual loop."""
    sinr = 10 ** (torch.tensor(sinr_db) / 10)
    elements = torch.full(sinr.shape, ELEMENTS)
    harq, chosen = None, []
    for _ in range(slots):
        chosen.append(choose(elements, harq, sinr, **table))
        harq = phy(chosen[-1], sinr_eff=sinr, num_allocated_re=elements, **table)[1]
    return torch.stack(chosen[slots // 2 :]).mode(dim=0).values


@pytest.mark.parametrize(("index", "category"), [(1, 0), (2, 0), (1, 1), (2, 1), (3, 1), (4, 1)])
def test_settles_where_sionnas_inner_loop_does(torch, phy, adaptation, engine, index, category):
    from sionna.sys import InnerLoopLinkAdaptation

    sinr_db = [[-20.0, 4.0, 9.0], [13.0, 17.0, 40.0]]
    table = {"mcs_table_index": index, "mcs_category": category}
    settled = settle(torch, phy, adaptation(3, pilot=engine, batch_size=2), sinr_db, **table)
    informed = InnerLoopLinkAdaptation(phy)(
        sinr_eff=10 ** (torch.tensor(sinr_db) / 10),
        num_allocated_re=torch.full((2, 3), ELEMENTS),
        **table,
    )
    assert settled.dtype == informed.dtype
    assert settled[0, 0] == informed[0, 0]  # the lowest MCS that has a curve
    assert (settled - informed).abs().max() <= 1


def test_users_may_differ_in_table(torch, phy, adaptation, pilot):
    tables = {"mcs_table_index": torch.tensor([1, 2]), "mcs_category": 1}
    with adaptation(2, pilot=pilot) as choose:
        assert settle(torch, phy, choose, [11.0, 11.0], **tables).tolist() == [19, 12]
        assert len(pilot.list_profiles()) == 2
    assert pilot.list_profiles() == []


def test_late_feedback_is_credited_to_the_mcs_that_earned_it(torch, adaptation, engine):
    choose = adaptation(1, pilot=engine, feedback_delay_slots=3)
    elements, nack = torch.tensor([ELEMENTS]), torch.tensor([0])
    first = choose(elements).item()
    later = [choose(elements, sinr_eff=torch.tensor([0.5])).item() for _ in range(2)]
    choose(elements, nack)
    link = engine.get_link(engine.list_profiles()[0].name, 0, cell=choose.name)
    assert first not in later
    assert [arm.label for arm in link.arms if arm.count] == [f"MCS {first}"]


def test_idle_users_get_mcs_0_and_missing_feedback_is_no_nack(torch, adaptation, engine):
    choose = adaptation(2, pilot=engine)
    elements = torch.tensor([ELEMENTS, 0])
    choose(elements, torch.tensor([0, 0]))  # nothing has been sent yet
    for harq in (-1, 1, -1):
        mcs = choose(elements, torch.tensor([harq, -1]), torch.zeros(2))
    assert mcs[0] > 0
    assert mcs[1] == 0
    assert [(each.link, each.acks, each.nacks) for each in engine.list_links().links] == [(0, 1, 0)]


def test_a_new_target_reaches_the_pilot(torch, adaptation, engine):
    choose = adaptation(1, pilot=engine)
    choose(torch.tensor([ELEMENTS]))
    choose.bler_target = 0.01
    assert engine.list_profiles()[0].max_outage == 0.01


def test_runs_inside_a_compiled_function(torch, adaptation, engine):
    plain, traced = adaptation(2, pilot=engine), adaptation(2, pilot=engine)
    compiled = torch.compile(lambda *inputs: traced(*inputs) + 0, backend="eager")
    inputs = torch.full((2,), ELEMENTS), torch.ones(2), torch.tensor([3.0, 30.0])
    for _ in range(3):
        assert torch.equal(compiled(*inputs), plain(*inputs))


def test_mistakes_are_named(torch, adaptation, engine):
    with pytest.raises(InvalidError, match=r"num_allocated_re has shape \(3,\)"):
        adaptation(2, pilot=engine)(torch.full((3,), ELEMENTS))
    with pytest.raises(InvalidError, match="no curves for mcs_table_index 3, mcs_category 0"):
        adaptation(2, pilot=engine)(torch.full((2,), ELEMENTS), mcs_table_index=3)
    with pytest.raises(InvalidError, match="bler_target"):
        adaptation(2, 10, pilot=engine)


def test_decodes_more_than_olla_within_the_target():
    options = ["--targets", "0.1", "--slots", "2000", "--users", "4", "--seed", "2", "--json"]
    rows = json.loads(subprocess.check_output([sys.executable, COMPARISON, *options]))
    assert len(rows) == 21
    # The bound of 0.11 is promised over five times as many slots, when a new link's debt is small.
    assert [row for row in rows if row["gain"] <= 0 or row["linkpilot_bler"] > 0.115] == []
    assert np.mean([row["gain"] for row in rows if row["reports"] == "periodic"]) > 0.15


def test_the_manuals_example_runs():
    page = (ROOT / "docs/integrations/sionna.md").read_text()
    names = {}
    exec(re.search(r"^```python.*?\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1], names)
    assert names["mcs"].tolist() == pytest.approx([10, 19, 26], abs=2)
