"""`links`, `profiles`, `presets`, `health` and `top`, against a real server."""

import json
import re

import numpy as np
import pytest
from rich.console import Console
from typer.testing import CliRunner

from linkpilot.api import Client, InvalidError, NotFoundError, Outcomes, Profile, UnavailableError
from linkpilot.cli.main import build_app
from linkpilot.cli.server_process import ServerProcess
from linkpilot.cli.top_view import TopView
from support import free_address

MAC = "aa:bb:cc:dd:ee:ff"
CELL = "[red]north"


def run(*arguments):
    result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def screen(view, width=80, height=24):
    console = Console(width=width, height=height, color_system=None)
    with console.capture() as captured:
        console.print(view.render(height))
    return captured.get().splitlines()


def line_with(word, lines):
    return next(line for line in lines if word in line).split()


@pytest.fixture
def at(server, client):
    """Link 7 fails half the time, and the other two never."""
    client.put_profile(Profile(name="dl", rates=[1, 2], labels=["[b]slow", "fast"]))
    links = [1, 7, 0xAABBCCDDEEFF]
    client.step("dl", links, cell=CELL)
    client.step("dl", outcomes=Outcomes(links, 1, [500, 250, 500], [0, 250, 0]), cell=CELL)
    return "--server", server.address


def test_worst_link_is_listed_first(at):
    lines = [line for line in run("links", "list", "--worst", *at).splitlines() if CELL in line]
    assert len(lines) == 3
    assert lines[0].split()[:6] == [CELL, "dl", "7", "over", "target", "50.0%"]


def test_listing_pages_and_says_when_it_stopped_short(at, client):
    client.step("dl", np.arange(600), cell="big")
    whole = json.loads(run("links", "list", "--cell", "big", "--limit", "600", "--json", *at))
    assert ({each["link"] for each in whole["links"]}, whole["more"]) == (set(range(600)), False)
    assert "more than these 100" in run("links", "list", *at)


def test_worst_listing_says_when_the_server_cut_it_short(at, client):
    client.step("dl", np.arange(600), cell="big")
    assert "more than these 255" in run("links", "list", "--worst", "--limit", "1000", *at)


@pytest.mark.parametrize("link", [MAC, "0xAABBCCDDEEFF", str(0xAABBCCDDEEFF)])
def test_explain_takes_ids_as_people_write_them(at, link):
    output = run("links", "explain", "dl", link, "--cell", CELL, *at)
    assert "500 ACKs and 0 NACKs" in output
    assert "[b]slow" in output


def test_explain_shows_the_used_arms_of_a_long_ladder(at, client):
    client.put_profile(Profile(name="long", rates=range(1, 101)))
    client.step("long", outcomes=Outcomes([1], 90, 400, 0))
    output = run("links", "explain", "long", "1", *at)
    assert re.search(r"^ 90 ", output, re.MULTILINE)
    assert "68 less used arms are not shown" in output


def test_reset_forgets_and_delete_removes(at, client):
    run("links", "reset", "dl", "7", "--cell", CELL, *at)
    assert client.get_link("dl", 7, cell=CELL).summary.nacks == 0
    run("links", "delete", "dl", "7", "--cell", CELL, *at)
    with pytest.raises(NotFoundError):
        client.get_link("dl", 7, cell=CELL)
    assert client.get_link("dl", 1, cell=CELL).summary.acks == 500


@pytest.mark.parametrize("command", ["explain", "reset", "delete"])
def test_a_link_that_is_not_found_names_the_cells_that_have_it(at, client, command):
    client.step("dl", [7], cell="south")
    client.step("dl", [8], cell="west")
    client.step("lte", [7], cell="east")
    with pytest.raises(NotFoundError, match=r"no link 7.* --cell '\[red\]north' or --cell south$"):
        run("links", command, "dl", "7", *at)
    with pytest.raises(NotFoundError, match=r"no link 9.*give --cell"):
        run("links", command, "dl", "9", *at)
    with pytest.raises(NotFoundError, match="did you mean 'dl'") as unknown_profile:
        run("links", command, "dll", "7", *at)
    assert "--cell" not in str(unknown_profile.value)


def test_profiles_are_listed_and_shown(at):
    listed = line_with("dl", run("profiles", *at).splitlines())
    assert listed == ["dl", "–", "param-ucb-m", "goodput", "2", "0.1"]
    assert "max_outage: 0.1" in run("profiles", "dl", *at)
    assert json.loads(run("profiles", "dl", "--json", *at))["rates"] == [1, 2]


def test_presets_are_listed_searched_and_shown():
    assert "nr-table2" in run("presets")
    assert "802.11ax-80mhz-2ss-gi800" in run("presets", "802.11AX-80")
    assert len(json.loads(run("presets", "lte", "--json"))["rates"]) == 29
    with pytest.raises(InvalidError, match="did you mean 'nr-table2'"):
        run("presets", "nr-tabel2")


def test_health_tells_a_server_from_none(server):
    assert run("health", "--server", server.address) == "serving\n"
    with pytest.raises(UnavailableError, match="no service at"):
        run("health", "--server", free_address(), "--wait", "0.1")


def test_top_into_a_pipe_prints_one_view(at):
    assert "over target" in run("top", "--interval", "0.1", *at)


def test_top_as_json_has_totals_only_while_it_sees_every_link(at, client):
    view = json.loads(run("top", "--json", "--interval", "0.1", *at))
    counts = {"cell": CELL, "profile": "dl", "links": 3, "over_target": 1, "sent_per_s": 0}
    assert view["totals"] == [counts | {"outage": None, "max_outage": 0.1, "goodput": None}]
    assert (view["links"][0]["link"], len(view["links"]), view["more"]) == (7, 3, False)

    client.step("dl", np.arange(600), cell="big")
    view = json.loads(run("top", "--json", "--interval", "0.1", *at))
    assert (view["totals"], view["links"][0]["link"], view["more"]) == (None, 7, True)


def test_top_totals_what_happened_between_refreshes(at, client):
    view = TopView(client, "here", None, None)
    view.refresh()
    client.reset_link("dl", 7, cell=CELL)
    client.step("dl", outcomes=Outcomes([1], 1, 80, 20), cell=CELL)
    view.refresh()
    assert line_with(CELL, screen(view))[-3:] == ["20.0%", "10.0%", "1.6"]


@pytest.mark.parametrize("links", [40, 1000])
def test_top_fits_a_small_screen_and_keeps_the_worst_link(at, client, links):
    for cell in range(20):
        client.step("dl", np.arange(links // 20), cell=f"a cell with a very long name, {cell}")
    view = TopView(client, "here", None, None)
    view.refresh()
    lines = screen(view)
    assert len(lines) <= 24
    assert line_with("over target", lines)[2:6] == ["7", "over", "target", "50.0%"]
    assert any("sent/s" in line for line in lines) == (links < 256)


def test_top_keeps_its_last_view_when_the_server_goes():
    with ServerProcess() as server, Client(server.address, admin_deadline_s=1) as client:
        client.step("lte", [4711])
        view = TopView(client, server.address, None, None)
        view.refresh()
        server.stop()
        view.refresh_or_note_failure()
    lines = screen(view)
    assert "s old: no " in lines[0]
    assert line_with("4711", lines)
